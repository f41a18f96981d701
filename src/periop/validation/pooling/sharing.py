"""What a hospital's result says of how it was made, so that `pool` can tell like from unlike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from periop.cohort.load import Cohort
from periop.cohort.where import Condition
from periop.errors import InputError
from periop.messages import Message
from periop.results import Result
from periop.validation.candidates import candidates_in
from periop.validation.naming import is_mortality, table_name
from periop.validation.settings import ValidationSettings

HIDDEN_VALUE = "(withheld)"


class TooFewToShareError(InputError):
    """Even the totals are small cells."""

    def __init__(self, min_cell: int) -> None:
        super().__init__(
            "validate.too_few_to_share",
            "Fewer than {fewest} patients had one of the outcomes, so every figure is withheld.",
            fewest=min_cell,
            field="min_cell",
        )


@dataclass(frozen=True)
class PredictorIdentity:
    label: str
    kind: str
    model_digest: str | None
    model_outcome: str | None


@dataclass(frozen=True, eq=False, kw_only=True)
class WithheldValidation(Result):
    """What `validate` gives under ``min_cell`` when even the totals are small. It holds no figure about patients."""

    withheld: bool = True
    table: str
    outcome: str
    event: str | None
    is_mortality: bool
    settings: ValidationSettings
    predictors: Mapping[str, PredictorIdentity]


def withheld(
    cohort: Cohort, outcome: str, event: str | None, settings: ValidationSettings, why: Message
) -> WithheldValidation:
    return WithheldValidation(
        table=table_name(cohort.data),
        outcome=outcome,
        event=event,
        is_mortality=is_mortality(cohort, outcome),
        settings=settings,
        predictors={
            each.name: PredictorIdentity(each.label, each.kind, each.model_digest, each.model_outcome)
            for each in candidates_in(cohort, settings)
        },
        warnings=(why,),
        synthetic=cohort.synthetic,
        inputs=tuple(cohort.files),
    )


def conditions_of(cohort: Cohort, where: Sequence[str], settings: ValidationSettings) -> tuple[str, ...]:
    """The conditions as they may be shared. One that picks out a few patients to leave out may name them."""

    def shown(condition: Condition) -> Condition:
        if settings.suppresses and condition.sign == "!=":
            parts = (replace(condition, value=value) for value in condition.value.split("|") if value.strip())
            if any(0 < part.test(cohort.data)[1].sum() < settings.min_cell for part in parts):
                return replace(condition, value=HIDDEN_VALUE)
        return condition

    return tuple(str(shown(Condition.parse(text))) for text in where)
