"""Writes each published model's page from its model file. Run by ``make docs``."""

import re
from pathlib import Path

from periop import list_models
from periop.reports.document import Bullets, Heading, Table
from periop.reports.models import model_card

FOLDER = Path(__file__).parents[1] / "models"
NOTICE = "<!-- Made by `make docs` from the model files. Edit those, not this page. -->"


def escaped(text):
    return re.sub(r"([<|*\\])", r"\\\1", text)


def table(columns, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))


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
    for model in models:
        blocks = map(markdown, model_card(model).blocks())
        parts[f"{model.name}.md"] = [f"# {model.title}", f"```\nperiop models {model.name}\n```", *blocks]
    return {name: "\n\n".join([NOTICE, *texts]) + "\n" for name, texts in parts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
