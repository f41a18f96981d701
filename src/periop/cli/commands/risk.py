"""``periop risk``."""

from typing import Annotated

import typer

from periop.cli.options import AssumeNormal, assignments
from periop.cli.present import AsJson
from periop.errors import InputError

app = typer.Typer()


@app.command()
def risk(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A published name or a model file.")],
    answers: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE...", help='Such as age=70 or "haemoglobin=120 g/L".'),
    ] = None,
    assume_normal: AssumeNormal = False,
    as_json: AsJson = False,
) -> None:
    """One patient's risk, and what drives it. With answers left out, the lowest and highest possible."""
    import json

    from periop.models.catalogue import choose_all
    from periop.models.patient import patient_panel
    from periop.models.screening import Filling

    given = assignments(answers or (), "age=70")
    targets = choose_all(model)
    results = patient_panel(
        targets[0].model, [each.outcome for each in targets], given, Filling(assume_normal)
    )
    if all(result.risk_min is None for result in results):
        raise InputError(f"{results[0].model} gives this patient no risk: {results[0].note}.")
    if as_json:
        plain = [result.to_dict() for result in results]
        typer.echo(json.dumps(plain if len(plain) > 1 else plain[0], indent=2))
        return

    from periop.cli.terminal import print_summary
    from periop.reports.models import patient_document

    print_summary(patient_document(targets[0].model, results))
