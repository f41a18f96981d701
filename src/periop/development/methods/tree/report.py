"""A tree: drawn, as rules and risk groups, with its tuning and its logistic rival."""

import textwrap
from collections.abc import Iterator
from functools import partial

from periop.development.methods import report as common
from periop.development.methods.tree.summary import TreeDevelopment, TreeNode, TreeSummary
from periop.errors import counted
from periop.reports import figures, formats
from periop.reports.document import PAGE_WIDTH, Axes, Block, Chart, Code, Figure, Section, Table, Text

_MOST_LEAVES_DRAWN = 32
_LEAF_WIDTH = 1.45  # inches
_ROW_HEIGHT = 0.48


def sections(result: TreeDevelopment) -> list[Section]:
    return [
        Section("Risk groups", _groups(result, result.tree)),
        Section("Tuning, and a logistic model for comparison", _tuning(result, result.tree)),
    ]


def _groups(result: TreeDevelopment, tree: TreeSummary) -> Iterator[Block]:
    events = f"{common.event_word(result)}s"
    high = [group.name for group in tree.groups if group.high_risk]
    required = formats.exact_percent(tree.required_specificity)
    yield Table(
        "groups",
        "Risk groups.",
        ["Group", "Patients", events.capitalize(), f"Risk ({formats.interval(result.level)})"],
        [
            [each.name, *map(formats.count, (each.n, each.events)), formats.rate(each.risk)]
            for each in tree.groups
        ],
        note=f"Taking {formats.joined(high)} as positive gives sensitivity "
        f"{formats.percent(tree.sensitivity.estimate)} and specificity {formats.percent(tree.specificity.estimate)} "
        "on these patients."
        if high
        else f"No group is small enough to count as positive at a specificity of {required}.",
        summary=True,
    )
    lines = (
        line for group in tree.groups for line in (f"{group.name}:", *(f"  {rule}" for rule in group.rules))
    )
    yield Code("\n".join(lines), summary=True)
    if gaps := [
        each.name
        for each in result.predictors
        if each.read_as == "number" and each.missing and not each.left_out
    ]:
        yield Text(
            f"Unless a rule says otherwise, a missing {formats.joined(gaps, 'or')} counts as its mean.",
            summary=True,
        )
    leaves = sum(len(group.rules) for group in tree.groups)
    if leaves > _MOST_LEAVES_DRAWN:
        yield Text(f"With {leaves:,} leaves, the tree is too large to draw.")
    elif leaves > 1:
        caption = f"The tree. Each leaf shows its own {events} and patients, and takes the risk of its group."
        yield Chart("tree", caption, partial(_draw, tree, leaves), height=0.2 + _ROW_HEIGHT * leaves)


def _depth(node: TreeNode) -> int:
    return 1 + max(map(_depth, node.children), default=-1)


def _draw(tree: TreeSummary, leaves: int, figure: Figure) -> None:
    """Left to right, so that long conditions have room and the leaves line up in a column."""
    from matplotlib import colormaps

    axes = figure.add_subplot(xlim=(0, PAGE_WIDTH), ylim=(leaves - 0.35, -0.6))
    axes.set_axis_off()
    edge = PAGE_WIDTH - _LEAF_WIDTH
    step = (edge - 0.1) / _depth(tree.root)
    shades = {
        group.name: (
            colormaps["OrRd"](0.05 + 0.55 * rank / max(len(tree.groups) - 1, 1)),
            group.risk.estimate,
        )
        for rank, group in enumerate(tree.groups)
    }
    rows = iter(range(leaves))

    def place(node: TreeNode, x: float) -> float:
        """Draw a node whose fork or leaf is at ``x``, and return its row."""
        if node.group is not None:
            row, (shade, risk) = next(rows), shades[node.group]
            text = f"{node.group}, {formats.percent(risk)}\n{node.events:,} of {node.n:,}"
            box = {
                "boxstyle": "round,pad=0.3",
                "facecolor": shade,
                "edgecolor": figures.GREY,
                "linewidth": 0.5,
            }
            axes.text(x + 0.04, row, text, va="center", fontsize=7.5, bbox=box).set_in_layout(False)
            return row
        ends = [x + step if child.children else edge for child in node.children]
        branches = [place(child, end) for child, end in zip(node.children, ends, strict=True)]
        axes.plot([x, x], branches, color=figures.GREY, linewidth=1)
        for child, end, branch in zip(node.children, ends, branches, strict=True):
            _draw_branch(axes, child, x, end, branch)
        return sum(branches) / 2

    axes.plot([0.1], [place(tree.root, 0.1)], "o", color=figures.GREY)


def _draw_branch(axes: Axes, node: TreeNode, start: float, end: float, row: float) -> None:
    axes.plot([start, end], [row, row], color=figures.GREY, linewidth=1)
    width = max(int((end - start - 0.1) * 16.5), 6)
    name = figures.shortened(node.predictor, width)
    answer = textwrap.fill(node.answer.removeprefix("= "), width, max_lines=2, placeholder=" …")
    for text, shift, side, colour in (
        (name, -0.04, "bottom", figures.GREY),
        (answer, 0.07, "top", figures.INK),
    ):
        label = axes.text(start + 0.05, row + shift, text, va=side, color=colour, fontsize=7, linespacing=1)
        label.set_in_layout(False)


def _tuning(result: TreeDevelopment, tree: TreeSummary) -> Iterator[Block]:
    interval = formats.interval(result.level)
    chosen = next(rule for rule in tree.tuning if rule.chosen)
    columns = [f"Sensitivity ({interval})", f"Specificity ({interval})"]
    yield Table(
        "tree-against-logistic",
        f"The tree against a stepwise logistic model at equal specificity, {_held_out(tree)}.",
        ["Model", *columns],
        [
            ["Tree", formats.rate(chosen.sensitivity), formats.rate(chosen.specificity)],
            ["Logistic", formats.rate(tree.logistic_sensitivity), formats.rate(tree.logistic_specificity)],
        ],
        note=formats.notes([("logistic", tree.logistic_sensitivity.note)])
        or "The tree's stopping rule was chosen on these same parts, which favours it a little.",
        summary=True,
    )
    found = f"Sensitivity at {formats.exact_percent(tree.required_specificity)} specificity ({interval})"
    rows = (
        {
            "Stopping rule": f"Depth {rule.depth}, leaves of {rule.min_leaf:,} or more{' (chosen)' * rule.chosen}",
            found: formats.rate(rule.sensitivity_at_required),
        }
        for rule in tree.tuning
    )
    yield Table.of("tuning", f"Each stopping rule, {_held_out(tree)}.", rows)


def _held_out(tree: TreeSummary) -> str:
    return (
        f"leaving out one year or value of {tree.tuned_by} at a time"
        if tree.tuned_by
        else "on five random folds"
    )


def methods(result: TreeDevelopment) -> str:
    tree = result.tree
    groups = result.settings["groups"]
    number = (
        f"at most {counted(groups, 'group')}"
        if isinstance(groups, int)
        else "as many groups as the Bayesian information criterion supports"
    )
    return (
        "A classification tree split by Gini impurity, after Akbilgic and others (PLoS ONE 2018;13:e0191176). The "
        "stopping rule is the most sensitive at a specificity of "
        f"{formats.exact_percent(tree.required_specificity)}, "
        f"{_held_out(tree)}. Leaves that are neighbours in risk were pooled into {number}. The groups' intervals "
        "are exact, but take no account of how the groups were found. A missing number "
        "counts as the mean, unless the tree splits on its being missing."
    )
