"""``periop models``."""

from json import dumps
from typing import Annotated

import typer

from periop.cli.declaring import argument, command
from periop.cli.options import JSON

app = typer.Typer()


@command(app, JSON)
def models(
    model: Annotated[str | None, argument("[MODEL]", "A published model's name or a model file.")] = None,
    *,
    json: bool = False,
) -> None:
    """List the published models, or show one model and the columns that it needs."""
    from periop.cli.summary import print_summary
    from periop.models.catalogue import choose_all, list_models
    from periop.reports.models import catalogue_document, model_card

    if model is None and json:
        typer.echo(dumps([each.model_dump(mode="json") for each in list_models()], indent=2))
    elif model is None:
        print_summary(catalogue_document(list_models()))
    elif json:
        typer.echo(dumps(choose_all(model)[0].model.model_dump(mode="json"), indent=2))
    else:
        print_summary(model_card(choose_all(model)[0].model))
