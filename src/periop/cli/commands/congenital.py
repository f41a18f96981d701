"""``periop congenital``."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import periop
from periop.cli import options as shared
from periop.cli.declaring import Option, argument, command, group, panel, switch
from periop.cli.present import analyse, follow, say_where
from periop.cli.terminal import print_aside
from periop.messages import on_the_command_line, worded

app = group("congenital", "Children's heart surgery, from a national audit (NCHDA) extract.")

Extract = Annotated[Path, argument("EXTRACT", "The audit's records, as CSV, Excel or Parquet.")]
_TABLES = shared.TABLES.but("Give UCL's, from https://github.com/UCL-CORU/CHD-research-code.")
_MODEL = shared.MODEL.but("It may be a recalibration, or come from congenital develop.", default="prais4")
_EPISODES = Option(
    "episodes",
    Literal["chained", "fixed"],
    "WORD",
    "PRAiS 4's chained rule, or the 30 days of Pagel 2013.",
    default="the model's own",
)
_AS_GIVEN = shared.AS_GIVEN.but("That is a field with no codes at all, or weights that misfit the ages.")
_ANY_WEIGHT = switch("any_weight", "Use a weight even if it is implausible for the child's age.")
_FOLLOW_UP = [
    shared.FOLLOW_UP_END.but(default="that of the last operation"),
    shared.EVENT.but("It is the 30-day status that means death."),
]


@command(app, _TABLES, _MODEL, shared.SCORED_FILE, _EPISODES, _AS_GIVEN, _ANY_WEIGHT, *shared.READING)
def score(
    extract: Extract,
    *,
    tables: Path | None = None,
    model: str = "prais4",
    out: Path | None = None,
    episodes: Literal["chained", "fixed"] | None = None,
    as_given: bool = False,
    any_weight: bool = False,
    **reading: Any,
) -> None:
    """Add each record's specific procedure, groups, flags and risk.

    Without --out, CSV goes to a pipe and the first rows to a terminal. For example:

    periop congenital score extract.csv --tables CHD-research-code --out scored.xlsx
    """
    from periop.cli.summary import print_summary
    from periop.congenital.scored import score_extract
    from periop.reports.scoring import coverage_sentence, reading_lines
    from periop.tables.options import TableOptions
    from periop.tables.writing.tables import check_table, write_csv, write_table

    if out:
        check_table(out, [extract])
    scored = score_extract(
        extract,
        tables,
        cast(TableOptions, reading),
        model,
        episodes,
        as_given=as_given,
        any_weight=any_weight,
    )
    if out:
        write_table(scored.frame, out, scored.inputs)
    elif sys.stdout.isatty():
        from periop.reports.congenital.scored import preview_document

        print_summary(preview_document(scored).worded(on_the_command_line))
    else:
        write_csv(iter([scored.frame]), sys.stdout.buffer)
    for sentence in reading_lines(scored.coverage):
        print_aside(worded(sentence, on_the_command_line))
    print_aside(coverage_sentence(scored.coverage))
    if out:
        print_aside(f"Scored extract: {out}")


@command(
    app,
    _TABLES,
    _MODEL,
    shared.WHERE,
    _AS_GIVEN,
    _ANY_WEIGHT,
    *panel(
        "Episodes and follow-up",
        _EPISODES,
        *_FOLLOW_UP,
        switch("unknown_alive", "Take an unknown 30-day status as alive, as UCL does."),
    ),
    *shared.CHARTS,
    *shared.READING,
    *shared.OUTPUT,
    shared.SAVE_CASES,
)
def monitor(extract: Extract, **options: Any) -> None:
    """The mortality review: each centre's VLAD and CUSUM, reinterventions and data quality.

    For example:

    periop congenital monitor extract.csv --tables CHD-research-code --report review.html
    """
    follow(periop.congenital.monitor, extract, **options)


@command(
    app,
    _TABLES,
    shared.MODEL_FILE,
    shared.NAME,
    Option("era_from", str, "DATE", "Give operations from this day a term of their own."),
    Option("low_volume", int, "N", "Pool the procedures with fewer episodes.", default=70),
    shared.TEST_SHARE,
    shared.SEED,
    shared.WHERE,
    _AS_GIVEN,
    *panel("Episodes and follow-up", *_FOLLOW_UP),
    *shared.READING,
    *shared.OUTPUT,
)
def develop(extract: Extract, **options: Any) -> None:
    """Fit the model of Pagel 2013 to your own audit data, and test it on children held out.

    For example:

    periop congenital develop extract.csv --tables CHD-research-code --out local.json
    """
    analyse(periop.congenital.develop, extract, **options)
    say_where("model", options.get("out"), "MODEL.json")
