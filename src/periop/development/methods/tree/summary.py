"""A tree as rules and risk groups, and how it compares with a logistic model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from periop.development.design.dataset import Dataset
from periop.development.design.effects import Indicators, MissingIndicator
from periop.development.design.preprocessing import MIN_RECORDS
from periop.development.methods.logistic.method import LogisticMethod
from periop.development.methods.tree.method import TreeFit, TreeMethod
from periop.development.resampling.cross_validation import held_out_risks, tuning_partition
from periop.development.resampling.scheme import Scheme
from periop.development.results import Development
from periop.development.run import FittingRun, MethodSummary
from periop.errors import InputError, listed
from periop.stats.estimate import Estimate
from periop.stats.fitting.cart import Node, Split
from periop.stats.proportions import proportion
from periop.stats.regression.logistic import FitError
from periop.stats.tally import Tally, running_total

_Path = Sequence[tuple[Split, bool]]  # each split on the way to a node, and whether it went left


@dataclass(frozen=True)
class TreeNode:
    """The ``answer`` for ``predictor`` leads here from the parent. A leaf has a ``group`` and no children."""

    predictor: str
    answer: str
    n: int
    events: int
    group: str | None
    children: Sequence["TreeNode"]


@dataclass(frozen=True)
class TreeGroup:
    """``rules`` has one for each of its leaves. ``high_risk`` groups are positive at the required specificity."""

    name: str
    n: int
    events: int
    risk: Estimate
    high_risk: bool
    rules: Sequence[str]


@dataclass(frozen=True)
class StoppingRule:
    """A rule's results on the held-out parts: read off the ROC curve at the required specificity, and by groups."""

    depth: int
    min_leaf: int
    sensitivity_at_required: Estimate
    sensitivity: Estimate
    specificity: Estimate
    chosen: bool


@dataclass(frozen=True)
class TreeSummary:
    """``logistic_*`` are those of a stepwise logistic model on the same held-out parts as ``tuning``."""

    root: TreeNode
    groups: Sequence[TreeGroup]
    required_specificity: float
    sensitivity: Estimate
    specificity: Estimate
    tuned_by: str | None
    tuning: Sequence[StoppingRule]
    logistic_sensitivity: Estimate
    logistic_specificity: Estimate


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeDevelopment(Development):
    tree: TreeSummary


def summarise(tree: TreeFit, run: FittingRun) -> MethodSummary:
    method, data, level = run.method, run.data, run.level
    assert isinstance(method, TreeMethod)
    pooled, survivors = tree.pooled, len(data) - data.events
    high = pooled.first_high_group(method.specificity)
    rules = list(_rules(tree, pooled.root, []))
    groups = []
    for group, (name, risk) in enumerate(zip(tree.group_names, pooled.risks.tolist(), strict=True)):
        n, events = int(pooled.patients[group]), int(pooled.events[group])
        rate = proportion(events, n, level)
        own = [rule for leaf_group, rule in rules if leaf_group == group]
        groups.append(TreeGroup(name, n, events, Estimate(risk, rate.low, rate.high), group >= high, own))
    tuning = [
        StoppingRule(
            trial.depth,
            trial.min_leaf,
            _share(trial.found, data.events, level),
            _share(trial.true_positives, data.events, level),
            _share(trial.true_negatives, survivors, level),
            trial is tree.chosen,
        )
        for trial in tree.trials
    ]
    summary = TreeSummary(
        _node(tree, pooled.root, []),
        groups,
        method.specificity,
        _share(int(pooled.events[high:].sum()), data.events, level),
        _share(int((pooled.patients - pooled.events)[:high].sum()), survivors, level),
        method.tune_by,
        tuning,
        *_logistic_rival(tree, data, run.scheme, level),
    )
    return MethodSummary(
        partial(TreeDevelopment, tree=summary), dict.fromkeys(run.unused_by(tree), "no split uses it"), []
    )


def _share(count: int, total: int, level: float) -> Estimate:
    """Leaves of stacked data sets have rounded counts, which may add up to a little more than the total."""
    return proportion(min(count, total), total, level)


def _logistic_rival(tree: TreeFit, data: Dataset, scheme: Scheme, level: float) -> tuple[Estimate, Estimate]:
    """Held-out sensitivity and specificity, at the lowest cut-off that is as specific as the tree."""
    try:
        rival = LogisticMethod(eliminate=0.05, min_records=MIN_RECORDS * data.datasets)
        (risk,) = held_out_risks(rival, data, [tuning_partition(data, scheme.seed)], scheme)
    except (FitError, InputError) as error:
        lacking = Estimate.not_estimable(
            error.reason if isinstance(error, FitError) else "it has too many terms"
        )
        return lacking, lacking
    tally = Tally.of_scores(data.outcome, risk)
    spared = tally.patients_below - running_total(tally.events)
    position = np.searchsorted(spared, min(tree.chosen.true_negatives, spared[-1]))
    found = data.events - int(tally.events_below(position))
    return proportion(found, data.events, level), proportion(int(spared[position]), int(spared[-1]), level)


def _node(tree: TreeFit, node: Node, path: _Path) -> TreeNode:
    name = answer = ""
    if path:
        split = path[-1][0]
        name = tree.effects[split.column].name
        answer = _condition(tree, path if split.threshold is None else path[-1:], split.column).removeprefix(
            f"{name} "
        )
    children = [_node(tree, child, onward) for child, onward in _branches(node, path)]
    return TreeNode(
        name, answer, node.patients, node.events, None if children else tree.group_names[node.group], children
    )


def _rules(tree: TreeFit, node: Node, path: _Path) -> Iterator[tuple[int, str]]:
    """Each leaf's group, and all that is true of its patients."""
    if not node.children:
        columns = dict.fromkeys(split.column for split, _ in path)
        yield node.group, " and ".join(_condition(tree, path, column) for column in columns) or "all patients"
    for child, onward in _branches(node, path):
        yield from _rules(tree, child, onward)


def _branches(node: Node, path: _Path) -> list[tuple[Node, _Path]]:
    if not node.split:
        return []
    return [
        (child, [*path, (node.split, left)]) for child, left in zip(node.children, (True, False), strict=True)
    ]


def _condition(tree: TreeFit, path: _Path, column: int) -> str:
    """What the whole path says about one predictor."""
    effect = tree.effects[column]
    steps = [(split, left) for split, left in path if split.column == column]
    if isinstance(effect, MissingIndicator):
        return f"{effect.name} {'recorded' if steps[-1][1] else 'missing'}"
    if isinstance(effect, Indicators):
        names = np.array(effect.preprocessor.names)
        allowed = np.all([split.goes_left(np.arange(len(names))) == left for split, left in steps], axis=0)
        *others, last = names[allowed].tolist()
        return (
            f"{effect.name} = {listed(others, len(others))} or {last}"
            if others
            else f"{effect.name} = {last}"
        )
    low, high = ([split.threshold or 0.0 for split, left in steps if left == side] for side in (False, True))
    if low and high:
        return f"{max(low):.10g} ≤ {effect.name} < {min(high):.10g}"
    return f"{effect.name} ≥ {max(low):.10g}" if low else f"{effect.name} < {min(high):.10g}"
