"""The choices that shape a cohort."""

from dataclasses import dataclass, field
from datetime import date

import polars as pl

from periop.ehr.terminology.lookups import Lookups, default_lookups


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtractionSettings:
    """``neighbourhoods`` has a row for each ``zip``. The rest are the options of ``periop.ehr.job.extract``."""

    lookups: Lookups = field(default_factory=default_lookups)
    neighbourhoods: pl.DataFrame | None = None
    min_stay_hours: float = 24
    result_delay_hours: float = 2
    once_per_patient: bool = False
    retrospective: bool = False
    count_new_codes: bool = False
    trust_operation_dates: bool = False
    trust_dates_of_death: bool = False
    """Every death has a date, so a discharge code that is not understood casts no doubt."""
    deaths_until: date | None = None
    follow_up_days: int | None = None
