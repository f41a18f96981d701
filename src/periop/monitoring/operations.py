"""What monitoring starts from: operations as arrays, and the choices that shape the analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.cohort.calendar import MONTHS, Calendar, Interval
from periop.errors import InputError
from periop.messages import Setting
from periop.options import check_between, check_choice
from periop.tables.columns.categories import Categories

RUN_LENGTH = 10_000
RECENT_DAYS = 91


@dataclass(frozen=True, eq=False, kw_only=True)
class Operations:
    """Every array has an entry for every record, in the file's order, whether or not the record is used."""

    day: FloatArray
    """NaN where it is missing."""
    outcome: BoolArray
    """False where it is unknown."""
    risk: FloatArray
    """NaN where there is none."""
    calendar: Calendar = field(default_factory=Calendar)
    unit: Categories | None = None
    marks: Mapping[str, BoolArray] = field(default_factory=dict)
    """What to mark on the VLAD, under names such as "surgical reintervention"."""
    filtered: Mapping[str, BoolArray] = field(default_factory=dict)
    """Records that are not of interest, by reason. Events among them are no cause for a warning."""
    left_out: Mapping[str, BoolArray] = field(default_factory=dict)
    """Records that cannot be used, by reason. Each counts under its first; `follow_up.PENDING` is reported apart."""
    rows: IntArray | None = None
    """Row numbers for the table of cases; by default, positions from 1."""
    details: Mapping[str, Categories] = field(default_factory=dict)
    """Columns for the table of cases, such as "patient". They appear nowhere else."""


@dataclass(frozen=True, kw_only=True)
class ChartSettings:
    """``start`` and ``end`` are days, as `Calendar.parse` gives them. ``limit`` replaces ``run_length``."""

    start: float | None = None
    end: float | None = None
    limit: float | None = None
    run_length: float | None = None
    recent: int = RECENT_DAYS
    period: Interval | None = None
    as_given: bool = False
    """Go on even if the outcomes seem to be missing in a way that would bias the rate."""

    def __post_init__(self) -> None:
        if self.limit is not None and self.run_length is not None:
            raise InputError(
                "monitor.limit_and_run_length",
                "Give either {options}, since each sets the other.",
                options=[Setting("limit"), Setting("run_length")],
                field="limit",
            )
        check_between("limit", self.limit, 0.1, 20)
        check_between("run_length", self.run_length, 50.0, 100_000_000)
        check_between("recent", self.recent, 1, 36_500)
        check_choice("period", self.period, MONTHS)

    @property
    def wanted_run_length(self) -> float:
        return self.run_length or RUN_LENGTH


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What is monitored, in the words that the report uses."""

    table: str = "Arrays"
    predictor: str = "the risk model"
    event: str = "death"
    case: str = "operation"
    """Or "episode"."""
    unit: str = "unit"
    """What the units are, such as "hospital"."""
    methods: tuple[str, ...] = ()
    """Sentences on how episodes and outcomes were defined."""
