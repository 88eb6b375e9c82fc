"""What to measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from mpicoll.mca.errors import did_you_mean
from mpicoll.mca.values import parse_int

KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30

# These keep a block of the stated size for every rank; the others, one vector of that size.
PER_RANK = (
    *("allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw", "gather", "gatherv"),
    *("reduce_scatter", "reduce_scatter_block", "scatter", "scatterv"),
)
REDUCTIONS = ("allreduce", "exscan", "reduce", "reduce_scatter", "reduce_scatter_block", "scan")
COLLECTIVES = tuple(sorted({"barrier", "bcast", *PER_RANK, *REDUCTIONS}))
WITH_OBJECTS = tuple(name for name in COLLECTIVES if name[-1] not in "vw" and "_" not in name)

ITEM_SIZES = {
    **{f"{kind}{bits}": bits // 8 for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}
OPERATORS = ("sum", "max", "min")
FORMS = ("array", "spec", "object")

# Powers of two flatter some algorithms, so every other size is three times one, plus an item.
SIZES = tuple(
    sorted({64 * MiB, *(8 << 2 * k for k in range(12)), *((24 << 2 * k) + 8 * (k > 0) for k in range(11))})
)
DEFAULT_BUFFER_LIMIT = 128 * MiB
MAX_SIZE = GiB


@dataclass(frozen=True)
class Cell:
    """One call to measure.

    ``size`` is the bytes of the vector, or of one rank's block where there is a block for each.
    ``form`` is how buffers are given: ``array``, ``spec`` (``[buf, MPI.DOUBLE]``), or ``object``
    for the lower-case call. With ``vary_count`` each call has another count than the one before.
    """

    collective: str
    size: int
    dtype: str = "float64"
    op: str = "sum"
    form: str = "array"
    in_place: bool = False
    vary_count: bool = False

    def __post_init__(self) -> None:
        _expect("collective", self.collective, [*COLLECTIVES, *(f"i{name}" for name in COLLECTIVES)])
        _expect("dtype", self.dtype, list(ITEM_SIZES))
        _expect("operator", self.op, OPERATORS)
        _expect("form", self.form, FORMS)
        if self.op != "sum" and (self.dtype.startswith("complex") or self.form == "object"):
            raise ValueError(f"complex numbers and objects are measured with sum, not {self.op}")
        if self.form == "object" and (self.in_place or self.collective not in WITH_OBJECTS):
            how = " in place" if self.in_place else ""
            raise ValueError(f"mpi4py has no {self.collective} of objects{how}")

    @property
    def method(self) -> str:
        """The name of mpi4py's method."""
        return self.collective if self.form == "object" else self.collective.capitalize()

    @property
    def count(self) -> int:
        return self.size // ITEM_SIZES[self.dtype]


@dataclass(frozen=True)
class Plan:
    """Every combination of collective, dtype and size. No sizes means the usual ones that fit in memory."""

    collectives: Sequence[str] = ("allreduce",)
    sizes: Sequence[int] = ()
    dtypes: Sequence[str] = ("float64",)
    op: str = "sum"
    form: str = "array"
    in_place: bool = False
    vary_count: bool = False
    seconds: float = 0.3  # for each cell

    def cells(self, ranks: int) -> list[Cell]:
        cells = []
        for collective, dtype, size in product(self.collectives, self.dtypes, self.sizes or SIZES):
            Cell(collective, size, dtype, self.op, self.form, self.in_place)  # refuses what makes no sense
            name = blocking(collective)
            if self.sizes or name not in PER_RANK or size * ranks <= DEFAULT_BUFFER_LIMIT:
                whole_items = -(-size // ITEM_SIZES[dtype]) * ITEM_SIZES[dtype]
                in_place = self.in_place and name != "bcast"
                cell = Cell(collective, whole_items, dtype, self.op, self.form, in_place, self.vary_count)
                cells.append(Cell(collective, 0, form=self.form) if name == "barrier" else cell)
        return list(dict.fromkeys(cells))


def blocking(collective: str) -> str:
    return collective.removeprefix("i")


def parse_sizes(text: str) -> list[int]:
    """Read ``8,1k,4m``, where ``1k:1m`` stands for both ends and the usual sizes between them."""
    sizes: set[int] = set()
    for part in text.split(","):
        try:
            ends = [parse_int(word) for word in part.split(":", 1)]
        except ValueError:
            raise ValueError(f"{part!r} is not a size, such as 64k, or a range, such as 8:1m") from None
        if not 0 <= ends[0] <= ends[-1] <= MAX_SIZE:
            raise ValueError(f"{part!r}: sizes go from 0 to {format_size(MAX_SIZE)}, the smaller first")
        sizes |= {*ends, *(size for size in SIZES if ends[0] < size < ends[-1])}
    return sorted(sizes)


def format_size(size: int) -> str:
    for unit, scale in (("GiB", GiB), ("MiB", MiB), ("KiB", KiB)):
        if size >= scale:
            return f"{size // scale} {unit}" if size % scale == 0 else f"{size / scale:.1f} {unit}"
    return f"{size} B"


def _expect(what: str, word: str, choices: Sequence[str]) -> None:
    if word not in choices:
        raise ValueError(
            f"unknown {what} {word!r}{did_you_mean(word, choices) or ': use ' + ', '.join(choices)}"
        )
