"""The options that name a column as a predictor, and the order in which predictors were typed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    from periop.scoring.predictors import Predictor

Risks = Annotated[
    list[str] | None, typer.Option("--risk", metavar="COL", help="A column of risks from 0 to 1.")
]
RiskPercents = Annotated[
    list[str] | None, typer.Option("--risk-percent", metavar="COL", help="A column of risks in per cent.")
]
Judgements = Annotated[
    list[str] | None,
    typer.Option("--judgement", metavar="COL", help="Clinicians' bands of risk, taken at their midpoints."),
]
Markers = Annotated[
    list[str] | None,
    typer.Option("--marker", metavar="COL", help="A ranking that is not a risk, such as ASA."),
]


class KeepsOrder(TyperCommand):
    """A command that remembers the order of its options, which Typer otherwise forgets."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, order = self.make_parser(ctx).parse_args(args=list(args))
        ctx.meta["order"] = [parameter.name for parameter in order]
        return super().parse_args(ctx, args)


def in_typed_order(context: typer.Context, **by_kind: Sequence[str] | None) -> list["Predictor"]:
    """The predictors of a `KeepsOrder` command, whose parameters must be named for their kinds."""
    from periop.scoring.predictors import gather_predictors

    remaining = {kind: iter(sources or ()) for kind, sources in by_kind.items()}
    typed = ({kind: next(remaining[kind])} for kind in context.meta["order"] if kind in by_kind)
    return [predictor for each in typed for predictor in gather_predictors(**each)]
