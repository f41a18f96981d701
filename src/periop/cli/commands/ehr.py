"""``periop ehr``."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, argument, by_name, command, day, group, panel, switch
from periop.cli.present import analyse, fit, say_where
from periop.cli.stored import up_to_date
from periop.cli.terminal import print_aside, status_line
from periop.errors import InputError, counted, listed
from periop.messages import Setting

app = group("ehr", "MySurgeryRisk: from hospital records to a panel of complication risks.")

Folder = Annotated[Path, argument("DIR", "The folder to write in.")]
_FORMAT = Option("format", Literal["periop", "mimic", "omop", "fhir"], "WORD", "The records' form.")
_PANEL_FILE = shared.MODEL_FILE.but(metavar="PANEL.json")
_WITHOUT = Option("without", list[str], "COL", "Leave out one of a cohort's predictors.")

_READING = (
    Option(
        "time_zone",
        str,
        "NAME",
        "The hospital's, such as Europe/London, for times with offsets from UTC.",
    ),
    shared.ENCODING,
    shared.DECIMAL,
    shared.DATE_ORDER,
)
_TERMINOLOGY = panel(
    "What the codes mean",
    shared.TABLES.but("Start it with periop ehr codes, or periop ehr tables."),
    Option(
        "snomed_maps",
        list[Path],
        "FILE",
        "An RF2 map from SNOMED CT to ICD-10 or OPCS-4, or its release's folder.",
    ),
    Option("vocabulary", Path, "DIR", "OMOP's vocabulary, as downloaded from Athena."),
)


def _days(text: str) -> int | None:
    if text.strip() and not text.strip().isdecimal():
        raise InputError(
            "option.not_days",
            '"{text}" is not a whole number of days.',
            "Write it like --mortality died=30.",
            text=text,
        )
    return int(text) if text.strip() else None


def _events(texts: list[str]) -> object:
    """One value for every outcome, or one for each that is named."""
    return texts[0] if len(texts) == 1 and "=" not in texts[0] else by_name("--event icu=admitted")(texts)


@command(
    app,
    Option("out", Path, "DIR", "The folder to write in.", required=True),
    *panel(
        "What to ask for",
        Option("group", str, "ID", "Only the patients of this Group.", default="all patients"),
        Option("types", list[str], "TYPE", "A type of resource.", default="all that periop reads"),
        Option(
            "since",
            str,
            "TIME",
            "Only what changed after this date or time, in UTC; or last, for since the folder's last pull.",
        ),
        switch("restart", "Ask for a new export, in place of going on with an unfinished one."),
        switch("accept_errors", "Count the export as whole, although the server reported errors."),
    ),
    *panel(
        "Signing in",
        Option("client_id", str, "ID", "The backend service that periop is registered as."),
        Option("key", Path, "FILE", "Its private key, from periop ehr key or in PEM."),
        Option("key_id", str, "ID", "The id under which the key is registered.", default="its own"),
        Option("token_url", str, "URL", "The token endpoint.", default="the one that the server publishes"),
        Option("scope", str, "TEXT", "The OAuth scopes to ask for.", default="reading each type"),
        Option("other_servers", list[str], "URL", "Another server that may be called, for tokens or files."),
    ),
)
def pull(
    fhir_base: Annotated[str, argument("FHIR_BASE", "The FHIR server's address.")], **options: Any
) -> None:
    """Fetch a FHIR Bulk Data export, for periop ehr extract or periop platform load.

    If it is cut short, run it again. For example:

    periop ehr pull https://ehr.example.org/fhir --client-id periop --key periop.pem --out records
    """
    with status_line("Asking for an export") as progress:
        export = periop.pull(fhir_base, progress=progress, **options)
    for verb, counts in (("Fetched", export.resources), ("Deleted", export.deleted)):
        if counts or verb == "Fetched":
            print_aside(
                f"{verb} {listed(f'{n:,} {kind}' for kind, n in sorted(counts.items())) or 'nothing'}."
            )
    print_aside(f"{export.folder} is as the server stood at {export.until.isoformat(timespec='seconds')}.")


@command(app, Option("out", Path, "KEY.pem", "The private key's file.", required=True))
def key(*, out: Path) -> None:
    """Make a key with which periop proves itself to the record system."""
    print_aside(f"Register {periop.write_key(out)} with the record system, and keep {out} secret.")


@command(
    app,
    _FORMAT.but(default="found from the files' names"),
    shared.COHORT_FILE,
    shared.CLUSTER,
    *panel(
        "The cohort",
        Option("min_stay", float, "HOURS", "Keep stays longer than this; 0 keeps all.", default=24),
        switch("once_per_patient", "Keep only each patient's first stay."),
        switch("retrospective", "Use the stay's own present-on-admission diagnoses, as the paper did."),
        switch(
            "count_new_codes",
            "With no present-on-admission flag, count a code that earlier stays lack. It overestimates.",
        ),
        Option("zip_tables", list[Path], "FILE", "Figures for each ZIP code."),
        Option("hospital_zip", str, "ZIP", "Where distance is measured from."),
    ),
    *_TERMINOLOGY,
    *panel(
        "Deaths",
        Option("deaths", Path, "FILE", "A register with patient_id and died."),
        Option("deaths_until", str, "DATE", "The last day for which every death is known."),
        Option("follow_up_days", int, "DAYS", "Or: every death is known for so long after discharge."),
    ),
    *panel(
        "Reading the records",
        Option(
            "result_delay",
            float,
            "HOURS",
            "From sampling until a result is known, where no time is given.",
            default=2,
        ),
        *_READING,
        switch("all_tests", "A test that the records never hold was not done. Otherwise it is unknown."),
        switch("allow_unmatched", "Go on although identifiers seem to be broken. What they hide is unknown."),
        switch("trust_codes", "Go on although ICD-9 codes seem to have lost their last zeros."),
        switch("trust_operation_dates", "Go on although operations seem to be dated at discharge."),
    ),
    *shared.OUTPUT,
)
def extract(
    source: Annotated[Path, argument("SOURCE", "A folder or ZIP archive of records.")], **options: Any
) -> None:
    """One row for each adult's index operation: what was known before it, and what happened after.

    For example:

    periop ehr extract records --format omop --out cohort.parquet
    """
    from rich.console import Console

    def watched(source: Path, **keywords: Any) -> Any:
        with Console(stderr=True).status("Reading") as status:
            return periop.extract(source, progress=status.update, **keywords)

    analyse(watched, source, **options)
    say_where("cohort", options.get("out"), "cohort.parquet")


@command(
    app,
    _PANEL_FILE,
    shared.NAME,
    shared.WHERE,
    shared.DUPLICATES,
    *panel(
        "Columns",
        Option("complications", list[str], "COL", "A complication, 0/1 or yes/no."),
        Option(
            "mortality",
            list[str],
            "COL=DAYS",
            "Death within so many days.",
            parse=by_name("--mortality died=30", _days, otherwise=""),
        ),
        shared.EVENT.but(
            "It is for every outcome, or one.", kind=list[str], metavar="[COL=]VALUE", parse=_events
        ),
        shared.PREDICTORS,
        _WITHOUT,
        switch("with_race", "Use a cohort's race as a predictor."),
        shared.CATEGORICAL,
        shared.CODES,
    ),
    *panel(
        "Models",
        shared.PAIRS,
        shared.MIN_RECORDS.but(default=3),
        switch(
            "forest", "Predict death as the paper does: by a forest, from the complications' risks alone."
        ),
        switch("ahead", "Fit the form for patients not yet admitted, even with --repeats 0."),
    ),
    *panel(
        "Internal validation",
        shared.PATIENT.but("Each patient's rows are kept together."),
        shared.BY.but(default="a cohort's race"),
        shared.FOLDS,
        shared.REPEATS.but("The paper had 50, and 0 skips it."),
        shared.LEVEL.but(default=0.99),
        shared.SEED,
        shared.WORKERS,
        shared.CLUSTER,
    ),
    *shared.READING,
    *shared.OUTPUT,
)
def train(
    table: Annotated[Path, argument("COHORT", "From periop ehr extract, or any table.")], **options: Any
) -> None:
    """Fit and cross-validate a panel: a GAM for each complication, and for death by each horizon.

    A cohort from periop ehr extract needs no options. For any other table, name its columns:

    periop ehr train table.csv --complication icu --mortality died=30 --predictor age --predictor asa
    """
    fit(periop.train, table, "panel", **options)


@command(
    app,
    shared.DATABASE,
    day(
        "test_from",
        shared.TEST_FROM.meaning,
        default="the latest quarter of the operations are tested on",
        parse=datetime.date,
    ),
    shared.NAME.but(default="panel and today's date"),
    _PANEL_FILE.but("It is kept in the database too."),
    _WITHOUT,
    shared.SEED,
    shared.WORKERS,
    shared.CLUSTER,
    *shared.OUTPUT,
)
def retrain(*, database: str, **options: Any) -> None:
    """Fit a challenger from the platform's database, and compare it with the live model on later patients."""
    from periop.platform.db.access import command_line
    from periop.platform.performance import retraining

    with up_to_date(database) as (store, rules):
        analyse(retraining.retrain, store, rules, command_line(), inputs=store.files, **options)


@command(
    app,
    Option(
        "out", Path, "DIR", "The folder to write in. What is already filled in there is used.", required=True
    ),
    shared.DATABASE.but("Look over the platform's records, in place of SOURCE.", required=False),
    _FORMAT.but(default="found from the files' names"),
    switch("excel", "Write workbooks in place of CSV files."),
    Option("min_uses", int, "N", "The records that a text with no code needs, to be listed.", default=5),
    *_TERMINOLOGY,
    *panel("Reading the records", *_READING),
)
def codes(
    source: Annotated[Path | None, argument("[SOURCE]", "A folder or ZIP archive of records.")] = None,
    *,
    out: Path,
    database: str | None = None,
    **options: Any,
) -> None:
    """Write the codes that were not understood, as tables to fill in and pass to extract --tables.

    For example:

    periop ehr codes records --out tables
    """
    from rich.console import Console

    # The database may come from the environment, so a SOURCE comes first.
    if source is not None:
        with Console(stderr=True).status("Reading") as status:
            found = periop.unread_codes(source, out=out, progress=status.update, **options)
    elif database is not None:
        from periop.platform.scoring.codes import stored_unread_codes

        if unused := sorted(options.keys() & {"format", *(each.keyword for each in _READING)}):
            raise InputError(
                "codes.only_for_files", "{option} is for a SOURCE, not a database.", option=Setting(unused[0])
            )
        found = stored_unread_codes(database, out=out, **options)
    else:
        raise InputError("codes.no_source", "Name a SOURCE of records, or the platform's --database.")
    if found.is_empty():
        print_aside("There is no code to fill in.")
        return
    for (name,), rows in found.group_by("file", maintain_order=True):
        print_aside(
            f"{out / name}: {counted(rows.height, 'code')}, in {counted(int(rows['records'].sum()), 'record')}"
        )
    print_aside(
        f'Fill in the column "meaning", run this again, and then pass --tables {out} to periop ehr extract.'
    )


@command(app)
def tables(folder: Folder) -> None:
    """Write the code lists, drug classes and laboratory codes, to be edited and passed to extract --tables."""
    from periop.ehr.terminology.lookups import write_defaults

    names = listed(path.name for path in write_defaults(folder))
    print_aside(f"Wrote {names} in {folder}. Edit any, and pass --tables {folder} to periop ehr extract.")


@command(
    app,
    _FORMAT.but(kind=Literal["periop", "omop", "fhir"], default="periop"),
    Option("patients", int, "N", "How many qualify for the cohort.", default="the paper's 51,457"),
    shared.SEED,
)
def synthesise(
    folder: Folder,
    *,
    format: Literal["periop", "omop", "fhir"] = "periop",
    patients: int = 51_457,
    seed: int = 0,
) -> None:
    """Write the records of a made-up hospital, whose true risks are known."""
    from periop.synthetic.hospital import synthetic_hospital

    synthetic_hospital(patients, seed).write(folder, format)
    print_aside(f"Wrote a synthetic hospital. Next: periop ehr extract {folder} --out cohort.parquet")
