"""``periop risk``."""

from json import dumps
from typing import Annotated

import typer

from periop.cli.declaring import argument, assignment, command
from periop.cli.options import ASSUME_NORMAL, JSON
from periop.errors import InputError

app = typer.Typer()


@command(app, ASSUME_NORMAL, JSON)
def risk(
    model: Annotated[str, argument("MODEL", "A published model's name or a model file.")],
    answers: Annotated[
        list[str] | None, argument("NAME=VALUE...", 'Such as age=70 or "haemoglobin=120 g/L".')
    ] = None,
    *,
    assume_normal: bool = False,
    json: bool = False,
) -> None:
    """One patient's risk, and what drives it.

    With answers left out, it gives the lowest and highest possible. For example:

    periop risk sort age=70 asa=3 urgency=urgent severity=xmajor specialty=colorectal cancer=yes
    """
    from periop.models.catalogue import choose_all
    from periop.models.patient import patient_panel

    given = [assignment(text, "age=70") for text in answers or ()]
    targets = choose_all(model)
    results = patient_panel(targets[0].model, [each.outcome for each in targets], given, assume_normal)
    if all(result.risk_min is None for result in results):
        raise InputError(
            "risk.none",
            "{model} gives this patient no risk: {note}.",
            model=results[0].model,
            note=results[0].note,
        )
    if json:
        plain = [result.to_dict() for result in results]
        typer.echo(dumps(plain if len(plain) > 1 else plain[0], indent=2))
        return

    from periop.cli.summary import print_summary
    from periop.reports.models import patient_document

    print_summary(patient_document(targets[0].model, results))
