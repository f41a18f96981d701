"""What the reader of an extraction must be told, in sentences."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import polars as pl

from periop.ehr.columns import (
    CODED_COMPLICATIONS,
    DAYS_TO_DEATH,
    FOLLOW_UP_DAYS,
    MORTALITY,
    OUTCOMES,
    UNKNOWN,
)
from periop.ehr.extraction import TableQuality
from periop.ehr.features.selection import UNKNOWN_CLASS, UNREAD_FIRST
from periop.ehr.records import NOT_AN_OPERATION, SourceCoverage
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources.cleaning import NO_PATIENT
from periop.ehr.sources.coded import MARKED_IRRELEVANT
from periop.ehr.sources.episodes import CONTINUES
from periop.ehr.sources.results import NO_RESULT, OTHER_TEST
from periop.errors import TableError, counted, listed
from periop.messages import Message, Setting

_TABLES = Setting("tables")
_EXPECTED = (
    NOT_AN_OPERATION,
    OTHER_TEST,
    NO_RESULT,
    MARKED_IRRELEVANT,
    CONTINUES,
    "in the register",
    "repeats another row",
    "status ",
    "replaced by",
    "merged into",
)
_SHARE_WORTH_A_WARNING, _SLIPS_WORTH_A_WARNING = 0.05, 10


def no_cohort(
    source: str,
    stays: Mapping[str, int],
    tables: Sequence[TableQuality],
    spellings: Mapping[str, Mapping[str, int]],
) -> TableError:
    """Why no stay qualifies, and what to try."""
    lines = [f"  {count:,}: {reason}" for reason, count in stays.items() if count]
    for table in tables[:3]:
        reasons = listed((f"{each.n:,} {each.reason}" for each in table.left_out), 5)
        lines.append(
            f"{table.table}: {counted(table.read, 'row')} read"
            + (f"; left out: {reasons}." if reasons else ".")
        )
    for field in ("operation", "encounter_class"):
        if codes := spellings.get(field):
            lines.append(f"Not understood ({field.replace('_', ' ')}): {listed(codes)}.")
    advice = {
        "\nTo say what the hospital's own codes mean, list them with periop ehr codes and pass {tables}.": bool(
            stays.get(UNKNOWN_CLASS) or stays.get(UNREAD_FIRST)
        ),
        "\nTo keep shorter stays, use {min_stay}.": any(
            count for reason, count in stays.items() if reason.startswith("a stay of")
        ),
        "\nTo change what counts as an operation: periop ehr tables DIR, edit operations.csv, pass {tables}.": any(
            each.reason == NOT_AN_OPERATION for each in tables[2].left_out
        ),
    }
    return TableError(
        "records.no_cohort",
        "No stay in {source} qualifies. Of {stays}:\n{account}",
        *(sentence for sentence, applies in advice.items() if applies),
        source=source,
        stays=counted(sum(stays.values()), "stay"),
        account="\n".join(lines),
        reasons={reason: count for reason, count in stays.items() if count},
        tables=Setting("tables", "DIR"),
        min_stay=Setting("min_stay", 0),
    )


def unknown_because(
    cohort: pl.DataFrame, coverage: SourceCoverage, settings: ExtractionSettings
) -> dict[str, str]:
    """For each outcome that some operations lack, the reason."""
    unclear = (
        "a date has no time, a period has no end or a record could not be read, and the answer turns on it"
    )
    no_flags = (
        "the stay has no ICD diagnosis that settles it, or one that could not be read"
        if coverage.admission_flags or settings.count_new_codes
        else Message(
            "records.no_admission_flags",
            "no diagnosis is marked as not present on admission; see {setting}",
            setting=Setting("count_new_codes", True),
        )
    )
    no_follow_up = (
        Message(
            "records.no_follow_up",
            "nothing says how far the record of deaths is complete; see {setting}",
            setting=Setting("deaths_until"),
        )
        if settings.deaths_until is None and settings.follow_up_days is None
        else "deaths are not complete for the whole horizon, or a death has no date or could not be read"
    )
    reasons = {
        "acute_kidney_injury": (
            "end-stage kidney disease, no creatinine after the operation or no baseline for it, "
            "a rise on its day that cannot be placed before or after it, or a record that could not be read"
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
    cohort: pl.DataFrame,
    tables: Sequence[TableQuality],
    because: Mapping[str, str],
    settings: ExtractionSettings,
    unread_for_everybody: Sequence[tuple[str, str]],
) -> Iterator[Message]:
    if settings.retrospective:
        yield Message(
            "records.retrospective",
            "This cohort is retrospective: its predictors use diagnoses that were coded after the operation, so a "
            "panel will do better on it than it can before surgery.",
        )
    if settings.count_new_codes:
        yield Message(
            "records.new_codes_counted",
            "A code that no earlier stay had is counted as a complication, which overestimates them.",
        )
    for reason in dict.fromkeys(because.values()):
        if lacking := [name for name in OUTCOMES if because.get(name) == reason and not cohort[name].count()]:
            yield Message(
                "records.outcomes_unknown",
                "Unknown for every operation: {outcomes} ({reason}).",
                outcomes=listed(lacking),
                reason=reason,
            )
    if cohort[FOLLOW_UP_DAYS].count() and not cohort[DAYS_TO_DEATH].count():
        yield Message(
            "records.no_deaths",
            "Nobody in the cohort has a date of death.",
            "Check that the records hold deaths.",
        )
    if settings.deaths_until and settings.deaths_until > date.today():
        yield Message(
            "records.deaths_until_future",
            "Deaths cannot yet be complete until {day}, so an operation in the past is followed only until today.",
            day=settings.deaths_until,
        )
    for table, cause in unread_for_everybody:
        yield Message(
            "records.table_in_doubt",
            "{table}: {cause}, so what depends on it is unknown.",
            table=table,
            cause=cause,
        )
    yield from _about_rows(tables)
    if any(each.unread for each in tables) and (rows := cohort[UNKNOWN].count()):
        yield Message(
            "records.predictors_unknown",
            "Some predictors are unknown for {rows:,} of {operations}, and their risks will be ranges.",
            "To say what the hospital's own codes mean, list them with periop ehr codes and pass {tables}.",
            rows=rows,
            operations=counted(cohort.height, "operation"),
            tables=_TABLES,
        )
    yield from _about_zips(cohort, settings)


def _about_rows(tables: Sequence[TableQuality]) -> Iterator[Message]:
    for table in tables:
        for each in table.left_out:
            is_unit_slip = table.table == "labs" and (
                "unit" in each.reason or ("perhaps" in each.reason and each.n >= _SLIPS_WORTH_A_WARNING)
            )
            is_many = each.n >= _SHARE_WORTH_A_WARNING * table.read
            if (is_many or is_unit_slip or each.reason == NO_PATIENT) and not each.reason.startswith(
                _EXPECTED
            ):
                yield Message(
                    "records.rows_left_out",
                    "{table}: {rows:,} of {read} left out{first}: {reason}.",
                    table=table.table,
                    rows=each.n,
                    read=counted(table.read, "row"),
                    first=f" (first: row {each.first_row})" if each.first_row else "",
                    reason=each.reason,
                )
        if table.table in ("diagnoses", "labs", "medications") and not table.read:
            yield Message(
                "records.table_absent",
                "The source has no {table}, so the predictors that need them are unknown.",
                table=table.table,
            )
        if table.table == "labs" and table.read and not table.used:
            yield Message(
                "records.no_results",
                "No laboratory result could be used.",
                "List the source's own codes with periop ehr codes, and pass {tables}.",
                tables=_TABLES,
            )


def _about_zips(cohort: pl.DataFrame, settings: ExtractionSettings) -> Iterator[Message]:
    if settings.neighbourhoods is not None:
        if unmatched := cohort.drop_nulls("zip").join(settings.neighbourhoods, on="zip", how="anti").height:
            yield Message(
                "records.zips_unmatched",
                "The ZIP table lacks the ZIP code of {operations}.",
                operations=counted(unmatched, "operation"),
            )
        if not cohort["zip"].count():
            yield Message("records.no_zips", "No patient has a ZIP code, so the ZIP table adds nothing.")


def rules(settings: ExtractionSettings) -> Iterator[str]:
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
    if settings.trust_dates_of_death:
        yield "Deaths are taken from their dates, and a discharge code that is not understood casts no doubt."
    if settings.trust_operation_dates:
        yield "Operations that are dated at discharge were taken at their word."
    yield from settings.lookups.notes
    yield "The default lists of operations, complications and drugs are model-labelled, and need local clinical review."
