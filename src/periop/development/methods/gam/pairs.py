"""Which pairs of predictors to try: a score test of each, from the residuals of the additive fit."""

from collections.abc import Mapping
from heapq import nlargest
from itertools import combinations

import numpy as np

from periop.arrays import FloatArray, IntArray
from periop.development.methods.gam.axes import NumberAxis
from periop.development.methods.gam.design import PAIR, ColumnGroup, GamDesign, columns_after, spans_of
from periop.stats.fitting.mixed import Columns, MixedFit, information_of, sampled
from periop.stats.fitting.shrinkage import evidence_for, principal

_STRONGEST = 24  # predictors, among which pairs are sought
_DIRECTIONS = 4
_WORTH_TRYING = 0.2  # the chance of having any effect
_PROMISING, _COMPANIONS = 0.45, 4  # so many are tried for each that has this chance by itself
_LEAST_GAIN = 0.5  # in log likelihood
_SAMPLE = 10_000


def candidate_pairs(
    design: GamDesign, fit: MixedFit, mains: Mapping[str, FloatArray], most: int
) -> tuple[list[ColumnGroup], FloatArray]:
    """The ``most`` promising pairs at most, and the evidence for each of those passed over."""
    weights, residuals = fit.working
    sides = _sides(design, mains, weights)
    if len(sides) < 2:
        return [], np.empty(0)
    columns = columns_after(np.empty((0, len(weights)), np.float32), sides, design.places)
    spans, pairs = spans_of(sides, 0), list(combinations(range(len(sides)), 2))
    scores = (columns * residuals.astype(np.float32)) @ columns.T
    # The model's own variance would make far too much of one unexpected death in a rare combination.
    product, moments = _fourth_moments(columns, spans, (weights + residuals**2) / 2)
    informations = np.zeros((len(pairs), _DIRECTIONS**2, _DIRECTIONS**2))
    padded = np.zeros(informations.shape[:2])
    for index, (first, second) in enumerate(pairs):
        a, b, size = spans[first], spans[second], sides[first].size * sides[second].size
        block = moments[product[a, a][:, None, :, None], product[b, b][None, :, None, :]]
        informations[index, :size, :size] = block.reshape(size, size)
        padded[index, :size] = scores[a, b].ravel()
    evidence = evidence_for(*principal(informations, padded)).sum(axis=1)
    absent = PAIR.posterior(evidence)[:, 0]
    most = min(most, _COMPANIONS * int((absent < 1 - _PROMISING).sum()))
    best = np.argsort(-evidence.max(axis=1), kind="stable")
    best = best[(absent[best] < 1 - _WORTH_TRYING) & (evidence[best].max(axis=1) > _LEAST_GAIN)][:most]
    chosen = [(sides[pairs[index][0]], sides[pairs[index][1]]) for index in best]
    groups = [ColumnGroup(PAIR, a.names + b.names, a.tables + b.tables) for a, b in chosen]
    return groups, np.delete(evidence, best, axis=0)


def _fourth_moments(columns: Columns, spans: list[slice], weights: FloatArray) -> tuple[IntArray, FloatArray]:
    """A number for each product of two columns of one side, and the weighted sums of those products' products.

    That is all that a pair's information needs. A systematic sample, in proportion to weight, is close enough.
    """
    own = [span.start + np.array(np.triu_indices(span.stop - span.start)) for span in spans]
    left, right = np.hstack(own)
    product = np.zeros((len(columns), len(columns)), np.intp)
    product[left, right] = product[right, left] = np.arange(len(left))
    rows, stands_for = sampled(weights, _SAMPLE)
    part = columns.take(rows, axis=1)
    return product, information_of(part[left] * part[right], stands_for)


def _sides(design: GamDesign, mains: Mapping[str, FloatArray], weights: FloatArray) -> list[ColumnGroup]:
    """For the strongest predictors, a few columns by which each may alter another's effect.

    Its own fitted effect is among them, since two risks together are often less, or more, than their sum.
    """
    effects = {
        name: mains.get(name, 0 * design.shares[name]) for name in design.axes if name not in design.random
    }
    strongest = nlargest(
        _STRONGEST, effects, key=lambda name: float(effects[name] ** 2 @ design.shares[name])
    )
    sides, (rows, stands_for) = [], sampled(weights, _SAMPLE)
    for name in filter(strongest.__contains__, effects):
        axis = design.axes[name]
        shares = design.places[name].take(rows).shares(stands_for, len(effects[name]))
        main = effects[name] - effects[name] @ shares
        bends = 0.5 * axis.curves if isinstance(axis, NumberAxis) else np.empty((0, len(main)))
        gap = axis.is_missing * float(shares[axis.is_missing].any())
        table = np.vstack([main / max(float(main**2 @ shares) ** 0.5, 0.2), 0.7 * axis.straight, bends, gap])
        table -= (table @ shares)[:, None]
        values, vectors = np.linalg.eigh((table * shares) @ table.T)
        kept = np.flatnonzero(values > max(0.01 * values[-1], 1e-9))[-_DIRECTIONS:]
        if len(kept):
            sides.append(ColumnGroup(PAIR, (axis.name,), (vectors[:, kept].T @ table,)))
    return sides
