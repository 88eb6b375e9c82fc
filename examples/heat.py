"""The heat equation on a square plate, with halos exchanged by one neighbourhood collective.

    mpicoll run -n 4 examples/heat.py --picture heat.png

With --mca coll_base_host_map 0,0,0,0,1,1,1,1 and -n 8, one machine stands in for two.
"""

import argparse
import sys

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import mpicoll
from mpicoll.topo import dims_create

Field = NDArray[np.float64]
Tile = tuple[slice, ...]


def initial_field(size: int) -> Field:
    """A hot ring and a hot bar. The border stays cold."""
    y, x = np.mgrid[0 : 1 : size * 1j, 0 : 1 : size * 1j]
    ring = abs(np.hypot(x - 0.42, y - 0.4) - 0.22) < 0.05
    bar = (abs(x - 0.62) < 0.25) & (abs(y - 0.8) < 0.04)
    return 100.0 * (ring | bar)


def diffuse(u: Field) -> None:
    """One explicit step on all but the outermost cells."""
    u[1:-1, 1:-1] += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])


def solve(grid: MPI.Cartcomm, tile: Field, steps: int) -> Field:
    u = np.pad(tile, 1)
    rows, columns = tile.shape
    row = MPI.DOUBLE.Create_contiguous(columns).Commit()
    column = MPI.DOUBLE.Create_vector(rows, 1, columns + 2).Commit()

    def lines(*starts: tuple[int, int]) -> tuple[Field, list[int], list[int], list[MPI.Datatype]]:
        """One line of cells for each neighbour: up, down, left, right."""
        return (
            u,
            [1] * 4,
            [i * u.strides[0] + j * u.strides[1] for i, j in starts],
            [row, row, column, column],
        )

    edges = lines((1, 1), (rows, 1), (1, 1), (1, columns))
    halos = lines((0, 1), (rows + 1, 1), (1, 0), (1, columns + 1))
    for _ in range(steps):
        grid.Neighbor_alltoallw(edges, halos)
        diffuse(u)
    row.Free()
    column.Free()
    return u[1:-1, 1:-1]


def solve_serially(field: Field, steps: int) -> Field:
    u = np.pad(field, 1)
    for _ in range(steps):
        diffuse(u)
    return u[1:-1, 1:-1]


def tile_of(grid: MPI.Cartcomm, rank: int, size: int) -> Tile:
    return tuple(slice(size * c // n, size * (c + 1) // n) for c, n in zip(grid.Get_coords(rank), grid.dims))


def edges_between_hosts(hosts: NDArray[np.int64]) -> int:
    return sum(int(np.count_nonzero(np.diff(hosts, axis=axis))) for axis in (0, 1))


def draw(path: str, field: Field, hosts: NDArray[np.int64], placements: dict[str, NDArray[np.int64]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.7), layout="constrained")
    plate, *panels = figure.subplots(1, 3)
    figure.colorbar(plate.imshow(field, cmap="inferno"), label="temperature")
    plate.set(title="The plate", xticks=[], yticks=[])
    for panel, (title, ranks) in zip(panels, placements.items()):
        panel.imshow(hosts[ranks] % 12, cmap="Set3", vmin=0, vmax=12, aspect=ranks.shape[1] / ranks.shape[0])
        for (i, j), rank in np.ndenumerate(ranks):
            panel.text(j, i, str(rank), ha="center", va="center")
        title += f": {edges_between_hosts(hosts[ranks])} edges between hosts"
        panel.set(title=title, xlabel="rank in COMM_WORLD, coloured by host", xticks=[], yticks=[])
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=int, default=192, help="cells along a side")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--picture", metavar="FILE", help="draw the plate and the ranks (needs matplotlib)")
    options = parser.parse_args()

    world = mpicoll.wrap(MPI.COMM_WORLD)
    dims = dims_create(world.size, 2)
    if options.size < max(dims):
        parser.error(f"a grid of {dims} ranks needs a size of at least {max(dims)}")
    grid = world.Create_cart(dims, reorder=True)
    start = initial_field(options.size)
    tile = solve(grid, start[tile_of(grid, grid.rank, options.size)], options.steps)
    tiles, placed = grid.gather(tile), grid.gather(world.rank)
    if tiles is None:
        return

    field = np.empty_like(start)
    for rank, tile in enumerate(tiles):
        field[tile_of(grid, rank, options.size)] = tile
    if not np.array_equal(field, solve_serially(start, options.steps)):
        sys.exit("the result differs from the serial answer")
    hosts = np.array(mpicoll.hosts(world))
    placements = {"Launch order": np.arange(world.size).reshape(dims), "As placed": np.reshape(placed, dims)}
    before, after = (edges_between_hosts(hosts[ranks]) for ranks in placements.values())
    print(f"{options.steps} steps on {dims[0]} x {dims[1]} ranks: equal to the serial answer, bit for bit")
    print(f"edges between hosts: {before} in launch order, {after} as placed")
    if options.picture:
        draw(options.picture, field, hosts, placements)


if __name__ == "__main__":
    main()
