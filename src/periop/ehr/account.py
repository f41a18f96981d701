"""What the reader of an extraction must be told, in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import polars as pl

from periop.ehr.columns import CODED_COMPLICATIONS, DAYS_TO_DEATH, FOLLOW_UP_DAYS, MORTALITY, OUTCOMES
from periop.ehr.extraction import TableQuality
from periop.ehr.features.selection import NOT_AN_OPERATION
from periop.ehr.records import Coverage
from periop.ehr.settings import Settings
from periop.ehr.sources.cleaning import OTHER_TEST
from periop.errors import TableError, counted, listed

_EXPECTED = (NOT_AN_OPERATION, OTHER_TEST, "repeats another row", "status ", "replaced by", "merged into")
_SHARE_WORTH_A_WARNING, _SLIPS_WORTH_A_WARNING = 0.05, 10


def no_cohort(
    source: str,
    stays: Mapping[str, int],
    tables: Sequence[TableQuality],
    spellings: Mapping[str, Mapping[str, int]],
) -> TableError:
    """Why no stay qualifies, and what to try."""
    lines = [f"No stay in {source} qualifies. Of {counted(sum(stays.values()), 'stay')}:"]
    lines += [f"  {count:,}: {reason}" for reason, count in stays.items() if count]
    for table in tables[:3]:
        reasons = listed((f"{each.n:,} {each.reason}" for each in table.left_out), 5)
        lines.append(
            f"{table.table}: {counted(table.read, 'row')} read"
            + (f"; left out: {reasons}." if reasons else ".")
        )
    if systems := spellings.get("procedure_system"):
        lines.append(f"These code systems are not in values.csv: {listed(systems)}.")
    if any(count for reason, count in stays.items() if reason.startswith("a stay of")):
        lines.append("To keep shorter stays, use --min-stay 0.")
    if any(each.reason == NOT_AN_OPERATION for each in tables[2].left_out):
        lines.append(
            "To change what counts as an operation: periop ehr tables DIR, edit operations.csv, pass --tables DIR."
        )
    return TableError("\n".join(lines))


def unknown_because(cohort: pl.DataFrame, coverage: Coverage, settings: Settings) -> dict[str, str]:
    """For each outcome that some operations lack, the reason."""
    unclear = "a date has no time, or a period no end, and the answer turns on it"
    no_flags = (
        "the stay has no ICD-9-CM or ICD-10-CM diagnoses, or none that settles it"
        if coverage.admission_flags or settings.count_new_codes
        else "no diagnosis is marked as not present on admission; see --count-new-codes"
    )
    no_follow_up = (
        "nothing says how far the record of deaths is complete; see --deaths-until"
        if settings.deaths_until is None and settings.follow_up_days is None
        else "deaths are not complete for the whole horizon, or a death has no date"
    )
    reasons = {
        "acute_kidney_injury": (
            "end-stage kidney disease, no creatinine after the operation or no baseline for it, "
            "or a rise on its day that cannot be placed before or after it"
        ),
        "icu_over_48h": unclear
        if coverage.icu
        else "the source has no periods of intensive care with an end",
        "ventilation_over_48h": unclear
        if coverage.ventilation
        else "the source has no periods of ventilation with an end",
        **dict.fromkeys(CODED_COMPLICATIONS, no_flags),
        **dict.fromkeys(MORTALITY, no_follow_up),
    }
    return {name: reason for name, reason in reasons.items() if cohort[name].has_nulls()}


def warnings(
    cohort: pl.DataFrame, tables: Sequence[TableQuality], because: Mapping[str, str], settings: Settings
) -> Iterator[str]:
    if settings.retrospective:
        yield (
            "This cohort is retrospective: its predictors use diagnoses that were coded after the operation, so a "
            "panel will do better on it than it can before surgery."
        )
    if settings.count_new_codes:
        yield "A code that no earlier stay had is counted as a complication, which overestimates them."
    for reason in dict.fromkeys(because.values()):
        if lacking := [name for name in OUTCOMES if because.get(name) == reason and not cohort[name].count()]:
            yield f"Unknown for every operation: {listed(lacking)} ({reason})."
    if cohort[FOLLOW_UP_DAYS].count() and not cohort[DAYS_TO_DEATH].count():
        yield "Nobody in the cohort has a date of death. Check that the records hold deaths."
    if settings.deaths_until and settings.deaths_until > date.today():
        yield f"Deaths cannot yet be complete until {settings.deaths_until}, so mortality will be too low."
    yield from _about_rows(tables)
    yield from _about_zips(cohort, settings)


def _about_rows(tables: Sequence[TableQuality]) -> Iterator[str]:
    for table in tables:
        for each in table.left_out:
            is_unit_slip = table.table == "labs" and (
                "unit" in each.reason or ("perhaps" in each.reason and each.n >= _SLIPS_WORTH_A_WARNING)
            )
            is_many = each.n >= _SHARE_WORTH_A_WARNING * table.read
            if (is_many or is_unit_slip) and not each.reason.startswith(_EXPECTED):
                first = f" (first: row {each.first_row})" if each.first_row else ""
                yield f"{table.table}: {each.n:,} of {counted(table.read, 'row')} left out{first}: {each.reason}."
        if table.table in ("diagnoses", "labs", "medications") and not table.read:
            yield f"The source has no {table.table}, so the predictors that need them are unknown."
        if table.table == "labs" and table.read and not table.used:
            yield "No laboratory result could be used. Add the source's own codes to laboratory.csv (see --tables)."


def _about_zips(cohort: pl.DataFrame, settings: Settings) -> Iterator[str]:
    if settings.neighbourhoods is not None:
        if unmatched := cohort.drop_nulls("zip").join(settings.neighbourhoods, on="zip", how="anti").height:
            yield f"The ZIP table lacks the ZIP code of {counted(unmatched, 'operation')}."
        if not cohort["zip"].count():
            yield "No patient has a ZIP code, so the ZIP table adds nothing."


def rules(settings: Settings) -> Iterator[str]:
    """The choices that shaped this cohort."""
    stay = f"stay of over {settings.min_stay_hours:g} hours" if settings.min_stay_hours else "stay"
    once = ", and only a patient's first such stay counts" if settings.once_per_patient else ""
    yield f"The index operation is the first of an adult's inpatient {stay}{once}."
    yield (
        "A predictor uses only what was known before the operation began. A stay's undated diagnoses are known at "
        "discharge, and an operation with no time has only earlier days as its past."
    )
    yield f"A result with no time of reporting is known {settings.result_delay_hours:g} hours after sampling."
    if settings.deaths_until:
        yield f"Deaths are complete until {settings.deaths_until}."
    if settings.follow_up_days is not None:
        yield f"Deaths are complete for {counted(settings.follow_up_days, 'day')} after each discharge."
    if replaced := [path.name for path in settings.lookups.replaced]:
        yield f"These tables are the user's own: {listed(sorted(replaced))}."
    yield "The default lists of operations, complications and drugs are model-labelled, and need local clinical review."
