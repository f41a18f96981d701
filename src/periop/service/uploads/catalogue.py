"""The jobs that the page offers, as data: the columns that each needs, and its main options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from periop.scoring.procedures import OPERATION_COLUMNS
from periop.tables.columns import ages

JobName = Literal["score", "validate", "recalibrate", "monitor", "funnel"]


@dataclass(frozen=True)
class Role:
    """A column that a job needs besides the models' inputs. ``name`` is the job's keyword."""

    name: str
    label: str
    help: str = ""
    usual_names: tuple[str, ...] = ()
    optional: bool = False


@dataclass(frozen=True)
class Control:
    """An option. ``keyword`` is the job's, and ``read`` makes its value of what was entered."""

    keyword: str
    label: str
    kind: Literal["text", "date", "number", "tick", "menu"]
    hint: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    read: Callable[[str], object] = str


@dataclass(frozen=True)
class Job:
    """``roles_alone`` are asked for in place of ``roles`` when neither a model nor a column of risks is chosen."""

    label: str
    help: str
    button: str
    roles: tuple[Role, ...] = ()
    controls: tuple[Control, ...] = ()
    several_models: bool = False
    roles_alone: tuple[Role, ...] = ()


def _optional(role: Role) -> Role:
    return replace(role, optional=True)


OUTCOME = Role(
    "outcome", "Outcome", "Whether it happened to each patient.", ("outcome", "died", "death", "mortality")
)
DATE = Role("date", "Date of the operation", "", ("date", *ages.OPERATION_COLUMNS))
DEATH_DATE = Role(
    "death_date", "Date of death", "In place of an outcome, or to check it. Empty means alive.", optional=True
)
UNIT = Role("unit", "Hospital, team or surgeon", "To compare them.")
PATIENT = Role(
    "patient", "Patient identifier", "So that a return to theatre is not another patient.", optional=True
)
RISK = Role("risk", "Column of risks", "Each patient’s predicted risk.", ("risk", "predicted risk"))
OPERATION = Role(
    "operation", "Name of the operation", "To look up its severity and specialty.", OPERATION_COLUMNS
)
EXPECTED = Role(
    "expected", "Expected deaths", "Without it, units are compared with the overall rate.", optional=True
)
_COUNTS = (
    UNIT,
    Role("cases", "Number of operations", "", ("cases", "operations")),
    Role("deaths", "Number of deaths", "", ("deaths",)),
    EXPECTED,
)
SCALES = {
    RISK.name: {"0 to 1": "risk", "per cent": "risk_percent"},
    EXPECTED.name: {"a number of deaths": "expected", "a rate in per cent": "expected_percent"},
}
"""For a column whose scale is never guessed, the job's keyword for each."""
SCALE_UNITS = {
    "0 to 1": "proportion",
    "per cent": "%",
    "a number of deaths": "count",
    "a rate in per cent": "%",
}
"""Each scale as a mapping file writes it."""

_WHERE = Control(
    "where",
    "Only these rows",
    "text",
    "Such as age>=65; date>=2024",
    read=lambda text: [each.strip() for each in text.split(";") if each.strip()],
)
_NORMAL = Control("assume_normal", "Take missing POSSUM blood results as normal", "tick", read=bool)
_AS_GIVEN = Control("as_given", "Go on despite a doubt about the data", "tick", read=bool)
_EVENT_NAME = Control("event_name", "What the outcome is", "text", "Such as death")

JOBS: dict[JobName, Job] = {
    "score": Job(
        "Score", "Add each patient’s risk to the file", "Score the file", (), (_NORMAL,), several_models=True
    ),
    "validate": Job(
        "Validate",
        "See how well a model predicts your outcomes",
        "Make the report",
        (
            OUTCOME,
            Role("by", "Subgroups", "Such as sex or specialty, to compare.", optional=True),
            _optional(UNIT),
            PATIENT,
        ),
        (
            _WHERE,
            Control("impute", "Impute missing answers, so many times", "number", "Such as 20", read=int),
            Control("min_cell", "Hide counts below", "number", "Such as 5, for sharing", read=int),
            _NORMAL,
        ),
        several_models=True,
    ),
    "monitor": Job(
        "Monitor",
        "Follow outcomes over time against one model",
        "Make the report",
        (_optional(OUTCOME), DEATH_DATE, DATE, _optional(UNIT), PATIENT),
        (
            Control("start", "First day of the review", "date"),
            Control("end", "Last day of the review", "date"),
            Control("follow_up_end", "Deaths are known up to", "date"),
            Control("horizon", "Days within which the outcome counts", "number", "Such as 30", read=int),
            _EVENT_NAME,
            _WHERE,
            _NORMAL,
            _AS_GIVEN,
        ),
    ),
    "funnel": Job(
        "Funnel",
        "Compare hospitals or surgeons, from patients or from counts",
        "Make the report",
        (OUTCOME, UNIT),
        (
            Control(
                "overdispersion",
                "Widen the limits if units vary more than chance",
                "menu",
                choices={"": "No", "additive": "Additively", "multiplicative": "In proportion"},
            ),
            _EVENT_NAME,
            _WHERE,
            Control("skip_unknown", "Leave out rows with no name or a suppressed count", "tick", read=bool),
            _AS_GIVEN,
        ),
        roles_alone=_COUNTS,
    ),
    "recalibrate": Job(
        "Recalibrate",
        "Make one model fit your patients",
        "Recalibrate",
        (OUTCOME, PATIENT),
        (
            Control(
                "method",
                "What to change",
                "menu",
                choices={
                    "": "As little as the data need",
                    "intercept": "The overall level",
                    "slope": "The level and the spread",
                    "refit": "Every coefficient",
                },
            ),
            Control("name", "Name of the new model", "text", "Such as local-sort"),
            _WHERE,
            _NORMAL,
        ),
    ),
}
