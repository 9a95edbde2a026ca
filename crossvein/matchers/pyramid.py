"""Deformable spatial pyramid matching (Kim, Liu, Sha and Grauman 2013)."""

import itertools

import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel

_ITERATION_COUNT = 4
_LEAF_GRID_SIZE = 4


def _build_edges() -> Array:
    """Return the (sender, receiver) pairs of adjacent and parent cells in a 1, 2 x 2, 4 x 4 pyramid.

    Edge `i` and edge `-1 - i` are each other's reverse.
    """
    cells = [
        (size, row, column)
        for size in (1, 2, _LEAF_GRID_SIZE)
        for row, column in itertools.product(range(size), repeat=2)
    ]
    edges = []
    for size, row, column in reversed(cells):
        for other in ((size, row - 1, column), (size, row, column - 1), (size // 2, row // 2, column // 2)):
            if other in cells:
                edges.append((cells.index((size, row, column)), cells.index(other)))
    return np.array([*edges, *(edge[::-1] for edge in reversed(edges))])


_EDGES = _build_edges()


@compile_kernel(fastmath=True)
def compute_point_shifts(
    source: Array,
    points: Array,
    target: Array,
    search_radius: tuple[int, int],
    max_cost: float,
    smoothness_weight: float,
    max_distance: float,
) -> Array:
    """Return, for each (row, column) in `points`, the shift from `source` to its match in `target`.

    The maps are (row, feature, column). `max_cost` truncates a point's data cost. The smoothness cost is
    `smoothness_weight` times the L1 distance between two shifts, truncated at `max_distance`.
    """
    row_count, feature_count, column_count = source.shape
    max_dy, max_dx = search_radius
    height, width = 2 * max_dy + 1, 2 * max_dx + 1
    min_dx = (target.shape[2] - column_count) // 2 - max_dx
    costs = np.full((len(points), height, width), np.float32(max_cost))
    beliefs = np.zeros((1 + 4 + _LEAF_GRID_SIZE**2, height, width), np.float32)
    point_counts, leaf_cells = np.full(len(beliefs), np.float32(1e-6)), np.empty(len(points), np.int64)
    for index, (row, column) in enumerate(points):
        first_column = column + min_dx
        start, stop = max(first_column, 0), min(first_column + width, target.shape[2])
        for y in range(max(row - max_dy, 0), min(row + max_dy + 1, row_count) if start < stop else 0):
            row_costs = costs[index, y - row + max_dy, start - first_column : stop - first_column]
            row_costs[:] = 0
            for feature in range(feature_count):
                value, target_values = source[row, feature, column], target[y, feature, start:stop]
                for x in range(len(row_costs)):
                    row_costs[x] += abs(value - target_values[x])
            for x in range(len(row_costs)):
                row_costs[x] = min(row_costs[x], np.float32(max_cost))
        for first_cell, size in ((0, 1), (1, 2), (5, _LEAF_GRID_SIZE)):
            leaf_cells[index] = first_cell + row * size // row_count * size + column * size // column_count
            beliefs[leaf_cells[index]] += costs[index]
            point_counts[leaf_cells[index]] += 1
    beliefs /= point_counts.reshape(-1, 1, 1)
    _propagate_beliefs(beliefs, np.float32(smoothness_weight), np.float32(smoothness_weight * max_distance))

    shifts = np.empty((len(points), 2), np.int64)
    for index in range(len(points)):
        cell_y, cell_x = divmod(beliefs[leaf_cells[index]].argmin(), width)
        for y in range(height):
            for x in range(width):
                costs[index, y, x] += smoothness_weight * min(abs(y - cell_y) + abs(x - cell_x), max_distance)
        y, x = divmod(costs[index].argmin(), width)
        shifts[index, 0], shifts[index, 1] = y - max_dy, x + min_dx
    return shifts


@compile_kernel(fastmath=True)
def _propagate_beliefs(beliefs: Array, step_cost: np.float32, max_message: np.float32) -> None:
    """Run min-sum belief propagation in place. A message is a truncated L1 distance transform."""
    _, height, width = beliefs.shape
    messages = np.zeros((len(_EDGES), height, width), np.float32)
    for _ in range(_ITERATION_COUNT):
        for index, (sender, receiver) in enumerate(_EDGES):
            message = beliefs[sender] - messages[len(_EDGES) - 1 - index]
            message = np.minimum(message - message.min(), max_message)
            for y in range(height):
                for x in range(width):
                    neighbour = min(message[max(y - 1, 0), x], message[y, max(x - 1, 0)])
                    message[y, x] = min(message[y, x], neighbour + step_cost)
            for y in range(height - 1, -1, -1):
                for x in range(width - 1, -1, -1):
                    neighbour = min(message[min(y + 1, height - 1), x], message[y, min(x + 1, width - 1)])
                    message[y, x] = min(message[y, x], neighbour + step_cost)
            beliefs[receiver] += message - messages[index]
            messages[index] = message
