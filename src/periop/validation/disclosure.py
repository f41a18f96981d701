"""Small-cell suppression, by combining cells until no small one is shown or left by subtraction.

Every table and curve divides the same patients into blocks. `DisclosureControl` remembers each division that has been
shown, and coarsens the next until it is safe both alone and beside each earlier one.
"""

import numpy as np

from periop.arrays import BoolArray, IntArray

USUAL_MIN_CELL = 5


class DisclosureControl:
    """The divisions shown so far of one set of patients.

    A cell is small if it holds from 1 to ``min_cell - 1`` patients with the event, or without it. With
    ``min_cell`` of 1 nothing is small. Methods take each patient's level, from 0 to ``levels - 1``.
    """

    def __init__(self, event: BoolArray, min_cell: int) -> None:
        self.min_cell = min_cell
        self._event = event
        self._shown: list[IntArray] = []

    @property
    def is_safe(self) -> bool:
        """Whether even the totals may be shown."""
        events = np.count_nonzero(self._event)
        return not self._is_small(np.array([len(self._event) - events, events]))

    def pool(self, codes: IntArray, levels: int) -> IntArray:
        """The block in which to show each level. Those that cannot stand alone share one block."""
        blocks = np.arange(levels)
        if self.min_cell == 1:
            return blocks
        sizes = np.bincount(codes, minlength=levels)
        pooled = np.zeros(levels, dtype=np.bool_)
        tables = self._cross_tables(codes, levels)
        while trouble := self._trouble(tables, blocks):
            exposed, neighbours = (found[blocks] & ~pooled & (sizes > 0) for found in trouble)
            if exposed.any():
                pooled |= exposed
            else:
                pooled[np.flatnonzero(neighbours)[sizes[neighbours].argmin()]] = True
            blocks[pooled] = pooled.argmax()
        self._shown.append(blocks[codes])
        return blocks

    def merge(self, codes: IntArray, levels: int, priority: IntArray | None = None) -> IntArray:
        """The block in which to show each of some ordered levels. A block is a run of neighbours.

        ``priority[i]`` is how much it matters to keep level i apart from the one before.
        """
        blocks = np.arange(levels)
        if self.min_cell == 1:
            return blocks
        level_sizes = np.bincount(codes, minlength=levels)
        worth = np.zeros(levels, dtype=np.intp) if priority is None else priority
        tables = self._cross_tables(codes, levels)
        while trouble := self._trouble(tables, blocks):
            starts = np.unique(blocks[level_sizes > 0])
            exposed = trouble[0][starts]
            sizes = np.bincount(blocks, weights=level_sizes)[starts]
            removable = np.flatnonzero(exposed[1:] | exposed[:-1]) + 1
            # Of equally dispensable boundaries, that between the smallest blocks goes, so none snowballs.
            joining = removable[
                np.lexsort((sizes[removable] + sizes[removable - 1], worth[starts[removable]]))[0]
            ]
            blocks[blocks == starts[joining]] = starts[joining - 1]
        self._shown.append(blocks[codes])
        return blocks

    def allows(self, codes: IntArray, levels: int) -> bool:
        """Whether a division that cannot be coarsened may be shown. If so, it is taken to have been."""
        if self.min_cell == 1:
            return True
        if self._trouble(self._cross_tables(codes, levels), np.arange(levels)):
            return False
        self._shown.append(codes)
        return True

    def _cross_tables(self, codes: IntArray, levels: int) -> list[IntArray]:
        """Counts by outcome, earlier block and level: for the whole set, and for each earlier division."""
        tables = []
        for earlier in (np.zeros_like(codes), *self._shown):
            size = int(earlier.max(initial=0)) + 1
            cells = (self._event * size + earlier) * levels + codes
            table = np.bincount(cells, minlength=2 * size * levels).reshape(2, size, levels)
            tables.append(table[:, table.any(axis=(0, 2))])
        return tables

    def _trouble(self, tables: list[IntArray], blocks: IntArray) -> tuple[BoolArray, BoolArray] | None:
        """The blocks that give away a small cell, and those that share an earlier block with one."""
        for by_level in tables:
            table = np.zeros_like(by_level)
            np.add.at(table.T, blocks, by_level.T)
            if (exposed := self._exposed(table)).any():
                return np.any(exposed, axis=0), np.any(table[:, exposed.any(axis=1)], axis=(0, 1))
        return None

    def _exposed(self, table: IntArray) -> BoolArray:
        """Cells of a cross-table that are small, alone or together, and follow from its margins."""
        if table.shape[1] == 1:
            return self._is_small(table)
        by_columns = self._small_remainders(table) | self._small_remainders(table.transpose(0, 2, 1)).T
        return np.asarray(by_columns | (_bridges(np.asarray(table.any(axis=0))) & self._is_small(table)))

    def _small_remainders(self, table: IntArray) -> BoolArray:
        """Cells behind a small gap between a column and the rows within it, or the rows that cover it."""
        occupied = table.any(axis=0)
        straddling = occupied & (occupied.sum(axis=1, keepdims=True) > 1)
        inside = (table * straddling).sum(axis=1)
        outside = table.sum(axis=2) @ occupied - table.sum(axis=1)
        return np.asarray(straddling & (self._is_small(inside) | self._is_small(outside)))

    def _is_small(self, by_outcome: IntArray) -> BoolArray:
        return np.asarray(((by_outcome > 0) & (by_outcome < self.min_cell)).any(axis=0))


def _bridges(occupied: BoolArray) -> BoolArray:
    """The cells that a table's margins fix, for a reader who knows which cells are empty.

    With rows and columns as nodes and occupied cells as edges, these are the edges on no cycle: the ones
    whose effective resistance is 1.
    """
    from scipy.sparse import csgraph

    rows, columns = np.nonzero(occupied)
    nodes, ends = np.unique(np.append(rows, len(occupied) + columns), return_inverse=True)
    start, end = ends.reshape(2, -1)
    edges = np.zeros((len(nodes), len(nodes)))
    edges[start, end] = edges[end, start] = 1
    degree = edges.sum(axis=0)
    _, component = csgraph.connected_components(edges)
    degree[np.unique(component, return_index=True)[1]] += 1  # earth one node of each, so that it inverts
    potential = np.linalg.inv(np.diag(degree) - edges)
    bridges = np.zeros_like(occupied)
    bridges[rows, columns] = (
        potential[start, start] + potential[end, end] - 2 * potential[start, end] > 1 - 1e-6
    )
    return bridges
