"""Writes each published model's page from its model file. Run by ``make docs``."""

from pathlib import Path

from markdown_text import escaped, notice, table

from periop import list_models
from periop.reports.document import Bullets, Heading, Table
from periop.reports.models import model_card

FOLDER = Path(__file__).parents[1] / "models"


def markdown(block):
    match block:
        case Heading():
            return f"## {block.text}"
        case Bullets():
            return "\n".join(f"- {escaped(item)}" for item in block.items)
        case Table():
            return f"## {block.caption}\n\n{table(block.columns, [map(escaped, row) for row in block.rows])}"


def pages():
    """The text of each page, by its file name."""
    models = list_models()
    rows = [(f"[`{model.name}`]({model.name}.md)", model.title, model.outcome().label) for model in models]
    parts = {"README.md": ["# Published models", table(["Name", "Model", "Outcome"], rows)]}
    first_with = {}
    for model in sorted(models, key=lambda model: len(model.name)):
        blocks = list(map(markdown, model_card(model).blocks()))
        columns = next(block for block in blocks if block.startswith("## Columns"))
        if (first := first_with.setdefault(columns, model.name)) != model.name:
            blocks[blocks.index(columns)] = (
                f"## Columns\n\nThey are the same as for [`{first}`]({first}.md#columns)."
            )
        parts[f"{model.name}.md"] = [f"# {model.title}", f"```\nperiop models {model.name}\n```", *blocks]
    return {name: "\n\n".join([notice("the model files"), *texts]) + "\n" for name, texts in parts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
