"""``periop models``."""

from typing import Annotated

import typer

from periop.cli.present import AsJson

app = typer.Typer()


@app.command()
def models(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A published name or a model file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the published models, or show one model and the columns that it needs."""
    import json

    from periop.cli.terminal import print_summary
    from periop.models.catalogue import choose_all, list_models
    from periop.reports.models import catalogue_document, model_card

    if model is None and as_json:
        typer.echo(json.dumps([each.model_dump(mode="json") for each in list_models()], indent=2))
    elif model is None:
        print_summary(catalogue_document(list_models()))
    elif as_json:
        typer.echo(json.dumps(choose_all(model)[0].model.model_dump(mode="json"), indent=2))
    else:
        print_summary(model_card(choose_all(model)[0].model))
