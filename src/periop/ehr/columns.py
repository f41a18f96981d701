"""The cohort table's columns. A column's name says what it is for, so that the table may be saved in any format."""

from collections.abc import Iterable
from dataclasses import dataclass

from periop.vocabulary.unknowns import UNKNOWN_PREDICTORS

PATIENT, STAY, DATE = "patient_id", "stay_id", "date"
RETROSPECTIVE, SYNTHETIC = "retrospective", "synthetic"
UNKNOWN = UNKNOWN_PREDICTORS
DAYS_TO_DEATH, FOLLOW_UP_DAYS = "days_to_death", "follow_up_days"

COMPLICATIONS = {
    "acute_kidney_injury": "Acute kidney injury",
    "icu_over_48h": "Intensive care over 48 hours",
    "ventilation_over_48h": "Ventilation over 48 hours",
    "wound_complication": "Wound complications",
    "neurological_complication": "Neurological complications and delirium",
    "cardiovascular_complication": "Cardiovascular complications",
    "sepsis": "Sepsis",
    "venous_thromboembolism": "Venous thromboembolism",
}
CODED_COMPLICATIONS = tuple(COMPLICATIONS)[3:]
HORIZON_DAYS = {"death_1m": 30, "death_3m": 90, "death_6m": 180, "death_12m": 365, "death_24m": 730}
MORTALITY = {
    "death_1m": "Death within 1 month",
    "death_3m": "Death within 3 months",
    "death_6m": "Death within 6 months",
    "death_12m": "Death within 12 months",
    "death_24m": "Death within 24 months",
}
OUTCOMES = COMPLICATIONS | MORTALITY

OF_ADMISSION_DAY = ("drug_", "admission_source", "days_before_operation")
"""How the names begin of the predictors that are not known until the day of admission."""

_NUMERIC = ("age", "days_before_operation", "reference_creatinine", "egfr", "distance_km")
_NUMERIC_PREFIXES = ("charlson_", "elixhauser_", "drug_", "lab_", "neighbourhood_")
_NOMINAL = (
    *("sex", "zip", "admission_urgency", "admission_source", "surgeon", "surgery_type", "history"),
    *("kidney_stage", "kidney_disease"),
)


@dataclass(frozen=True)
class Roles:
    """What each column of a cohort is for. Any other column is neither a predictor nor an outcome.

    ``numeric`` includes flags, which are 1, 0 or missing. The prefixes of a value in ``codes`` are its ancestors.
    ``mortality`` is in order of horizon.
    """

    numeric: tuple[str, ...]
    nominal: tuple[str, ...]
    codes: tuple[str, ...]
    subgroups: tuple[str, ...]
    complications: tuple[str, ...]
    mortality: tuple[str, ...]

    @property
    def predictors(self) -> tuple[str, ...]:
        return (*self.numeric, *self.nominal, *self.codes)


def is_cohort(columns: Iterable[str]) -> bool:
    """Whether a table with these columns came from ``periop ehr extract``."""
    return {PATIENT, STAY, "procedure", RETROSPECTIVE} <= set(columns)


def roles(columns: Iterable[str]) -> Roles:
    names = list(columns)

    def among(wanted: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in wanted if name in names)

    return Roles(
        numeric=tuple(name for name in names if name in _NUMERIC or name.startswith(_NUMERIC_PREFIXES)),
        nominal=among(_NOMINAL),
        codes=among(["procedure"]),
        subgroups=among(["race"]),
        complications=among(COMPLICATIONS),
        mortality=among(MORTALITY),
    )
