"""``periop platform``."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from periop.cli import options as shared
from periop.cli.declaring import Option, argument, command, day, group
from periop.cli.options import DATABASE
from periop.cli.present import analyse
from periop.cli.stored import opened, up_to_date
from periop.cli.terminal import print_aside
from periop.errors import counted, listed

app = group("platform", "Look after the database of periop serve --database.")

_LINES_SHOWN = 50
_Score = Annotated[str, argument("SCORE", "A live score, such as sort.")]


@command(app, DATABASE, shared.CONFIG)
def load(
    sources: Annotated[list[Path], argument("FILE_OR_DIR...", "FHIR files, or folders of them.")],
    *,
    database: str,
    config: Path | None = None,
) -> None:
    """Load FHIR files, NDJSON or Bundles, as if they had been posted. Loading them again changes nothing."""
    from periop.platform.fhir import loading
    from periop.platform.scoring.rules import RecordRules, adopt
    from periop.platform.web.config import read_config

    files, records = loading.files_in(sources), read_config(config).records
    rules = records and RecordRules.load(records)
    with opened(database, create=True) as (store, caller):
        if rules:
            adopt(store, rules)
        fates = loading.load(store, files, caller)
    with up_to_date(database):
        print_aside(
            f"Resources: {', '.join(f'{count:,} {fate}' for fate, count in fates.most_common()) or 'none'}."
        )


@command(app, DATABASE, *shared.OUTPUT)
def review(*, database: str, **output: Any) -> None:
    """How the live predictions and the clinicians' estimates have done, as on the Performance page."""
    from periop.platform.performance import review as job

    with up_to_date(database) as (store, rules):
        analyse(job.review, store, rules, inputs=store.files, **output)


@command(
    app,
    DATABASE,
    shared.COHORT_FILE.but(required=True),
    Option("score", str, "NAME", "Write this score's operations, with their answers, risks and outcomes."),
)
def export(*, database: str, out: Path, score: str | None = None) -> None:
    """Write the stored operations as the cohort that periop ehr extract would give."""
    from periop.platform.db.access import command_line, record_access
    from periop.platform.performance.cohort import BEGAN, stored_cohort
    from periop.platform.scores.recalibration import followed_operations
    from periop.tables.writing.tables import write_table

    with up_to_date(database) as (store, rules):
        cohort = (
            followed_operations(store, rules, score)[1] if score else stored_cohort(store, rules).drop(BEGAN)
        )
        about = [(name, None) for name in cohort["patient_id"].unique()]
        record_access(store, command_line(), "exported the cohort", about)
        write_table(cohort, out, store.files)
    print_aside(f"Wrote {counted(cohort.height, 'operation')} to {out}.")


@command(app, DATABASE)
def models(*, database: str) -> None:
    """List the stored models, and every promotion."""
    from periop.cli.summary import print_summary
    from periop.platform.db.models import model_history
    from periop.platform.reports.registers import models_document

    with opened(database) as (store, _):
        print_summary(models_document(store.name, *model_history(store)))


@command(app, DATABASE)
def promote(
    model: Annotated[
        str,
        argument(
            "VERSION_OR_FILE", "A version from periop platform models, a model's file or a published score."
        ),
    ],
    *,
    database: str,
) -> None:
    """Make a model live, in the place of the panel or of the score that it was made from.

    Planned operations are scored again."""
    from periop.platform.db import models as job
    from periop.platform.scoring.rules import kept_rules

    with opened(database) as (store, caller):
        version = job.usable_version(store, model, kept_rules(store).features)
        changed = job.promote(store, version, caller)
    print_aside(
        f"Now live: {version.label}. periop platform undo goes back."
        if changed
        else f"Already live: {version.label}."
    )


@command(app, DATABASE)
def retire(score: _Score, *, database: str) -> None:
    """Stop assessing with a score. What it has stored stays, and is still followed."""
    from periop.platform.db import models as job

    with opened(database) as (store, caller):
        print_aside(f"Retired {job.retire(store, score, caller).label}. Leave it out of periop serve too.")


@command(
    app,
    DATABASE,
    Option(
        "method", str, "METHOD", "auto, intercept, slope or refit, as in periop recalibrate.", default="auto"
    ),
    shared.NAME,
    shared.MODEL_FILE.but(required=False),
    *shared.OUTPUT,
)
def recalibrate(score: _Score, *, database: str, **options: Any) -> None:
    """Recalibrate a score on the operations that have been followed. The new model is stored, and is not live."""
    from periop.platform.db.models import add_model
    from periop.platform.scores.recalibration import recalibrate_score

    with up_to_date(database) as (store, rules):
        found = analyse(recalibrate_score, store, rules, score, inputs=store.files, **options)
        version = add_model(store, found.model, "recalibrated")
    print_aside(f"Stored {version.label}. To make it live: periop platform promote {version.id}")


@command(
    app,
    DATABASE,
    day("until", "The register has every death up to this day.", required=True),
    shared.AS_GIVEN,
    *shared.READING,
)
def deaths(
    register: Annotated[Path, argument("TABLE", "Each patient's number and date of death.")],
    *,
    database: str,
    until: datetime,
    **options: Any,
) -> None:
    """Load a register of deaths, so that deaths after discharge are counted."""
    from periop.platform.db.register import load_register

    with opened(database) as (store, caller):
        found = load_register(store, register, until.date(), caller, **options)
    with up_to_date(database):
        undated = f" {found.undated:,} have no one date, so their outcomes are unknown." * bool(found.undated)
        print_aside(
            f"Of {counted(found.deaths, 'death')}, {found.matched:,} matched a patient who is held.{undated}"
        )


@command(app, DATABASE)
def silent(
    state: Annotated[Literal["on", "off"], argument("on|off", "Whether risks are hidden.")], *, database: str
) -> None:
    """Store risks and show none, or show them again. A running server follows at once."""
    from periop.platform.db.silence import set_silent

    with opened(database) as (store, caller):
        set_silent(store, caller, silent=state == "on")
    print_aside(f"Silent mode is {state}.")


@command(app, DATABASE)
def undo(*, database: str) -> None:
    """Go back to the model that was live before the last promotion."""
    from periop.platform.db import models as job
    from periop.platform.scoring.rules import kept_rules

    with opened(database) as (store, caller):
        print_aside(f"Live again: {job.undo(store, caller, kept_rules(store).features).label}.")


@command(app, DATABASE)
def erase(
    patient: Annotated[
        str, argument("PATIENT", "Their record number, NHS number, or the id of the Patient resource.")
    ],
    *,
    database: str,
) -> None:
    """Erase a patient's records, predictions, estimates and feedback. It cannot be undone."""
    from periop.platform.db import erasure

    with opened(database) as (store, caller):
        erased = erasure.erase(store, patient, caller)
    print_aside(
        f"Erased {listed(erased.records)}: {counted(erased.resources, 'resource')} and "
        f"{counted(erased.predictions, 'prediction')}. The access log now calls them {erased.alias}. "
        "Backups still hold them, and the feed will bring them back unless it is told not to."
    )
    if erased.lingers:
        print_aside(
            "The database was busy, so its journal holds their old pages until the server next stops.",
            "yellow",
        )


@command(
    app,
    DATABASE,
    Option("patient", str, "ID", "Only lines about the patient with this id or number."),
    Option("user", str, "NAME", "Only this person's or system's."),
    day("since", "From this day, in UTC, such as 2024-03-31."),
    Option("out", Path, "FILE", f"Write every line to a table, not just the last {_LINES_SHOWN}."),
)
def log(
    *,
    database: str,
    patient: str | None = None,
    user: str | None = None,
    since: datetime | None = None,
    out: Path | None = None,
) -> None:
    """Show who saw which patient."""
    from periop.cli.summary import print_summary
    from periop.platform.db.access import access_log
    from periop.platform.reports.registers import access_document, access_table
    from periop.tables.writing.tables import write_table

    with opened(database) as (store, _):
        start, most = since and since.replace(tzinfo=UTC), None if out else _LINES_SHOWN + 1
        lines = access_log(store, patient_id=patient, user=user, since=start, most=most)
    if out:
        write_table(access_table(lines), out, store.files)
        print_aside(f"Wrote {counted(len(lines), 'line')} to {out}.")
    else:
        print_summary(access_document(store.name, lines[-_LINES_SHOWN:], is_cut=len(lines) > _LINES_SHOWN))


@command(app, DATABASE)
def token(*, database: str) -> None:
    """Print a new token for the single user. The old one stops working, and browsers are signed out."""
    from periop.platform.db.access import record_access
    from periop.platform.db.tokens import new_owner_token

    with opened(database) as (store, caller):
        record_access(store, caller, "made a new token")
        typer.echo(new_owner_token(store))


@command(app, DATABASE, Option("out", Path, "COPY.db", "Write the copy to this new file.", required=True))
def backup(*, database: str, out: Path) -> None:
    """Copy an SQLite database safely, even while the server runs."""
    from periop.platform.db.access import record_access

    with opened(database) as (store, caller):
        store.back_up(out)
        record_access(store, caller, "made a backup")
    print_aside(f"Wrote {out}, which only you can read.")
