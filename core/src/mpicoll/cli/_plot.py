"""The picture that ``mpicoll bench --plot`` draws."""

from pathlib import Path

from matplotlib.figure import Figure

from mpicoll.bench import Report, format_size


def formats() -> list[str]:
    return sorted(Figure().canvas.get_supported_filetypes())


def draw(report: Report, title: str, path: Path) -> None:
    figure = Figure(figsize=(12, 5), layout="constrained")
    times, ratios = figure.subplots(1, 2, sharex=True)
    for label, part in report.by_label().items():
        sizes = [max(result.cell.size, 1) for result in part.results]
        (line,) = times.plot(sizes, [result.seconds * 1e6 for result in part.results], "o-", markersize=3)
        library = [result.library_seconds * 1e6 for result in part.results]
        times.plot(sizes, library, "x--", markersize=3, color=line.get_color())
        ratios.plot(sizes, [result.ratio for result in part.results], "o-", markersize=3, label=label)
    ratios.axhline(1, color="black", linewidth=0.8)
    times.set(ylabel="microseconds a call", yscale="log", title="mpicoll (solid) and the library (dashed)")
    ratios.set(ylabel="times faster", ylim=(0, None), title="The library's time over mpicoll's")
    for axes in (times, ratios):
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(lambda size, _: format_size(int(size)))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, fontsize="small")
    figure.suptitle(title, parse_math=False)
    figure.savefig(path, dpi=150)
