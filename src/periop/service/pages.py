"""The templates of the pages, in which all text is escaped."""

import re
from functools import cache

from jinja2 import Environment

from periop.models.catalogue import load_model, published_names
from periop.models.model import Model
from periop.reports import formats
from periop.reports.models import allowed_answers
from periop.reports.rendering.templating import templates_of
from periop.vocabulary.inputs import Level, NumberInput


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)


def short_title(model: Model) -> str:
    """What clinicians call a model: "SORT", "SORT, recalibrated here", or the name that a local one was given."""
    if model.provenance:
        update = re.match(r"A local model: ([\w-]+)\S* (?!unchanged)", model.title)
        if update and update[1] in published_names():
            own_name = "" if model.name in ("local", f"local-{update[1]}") else f" ({model.name})"
            return f"{short_title(load_model(update[1]))}, recalibrated here{own_name}"
        return "Local model" if model.name == "local" else model.name
    abbreviation = re.search(r"\(([^()]+)\)$", model.title)
    return abbreviation[1] if abbreviation else model.title


def level_label(level: Level) -> str:
    return formats.capitalised(level.label or level.name)


def different_units(question: NumberInput) -> list[str]:
    """The input's own unit, and then one name for each other scale."""
    names = {1.0: question.unit}
    for unit, factor in question.units.items():
        names.setdefault(factor, unit)
    return list(names.values())


def unit_label(unit: str) -> str:
    return unit.replace("10^9", "×10⁹").replace("10^3", "×10³").replace("/uL", "/µL")


@cache
def environment() -> Environment:
    templates = templates_of("periop.service")
    for function in (short_title, level_label, different_units, unit_label):
        templates.filters[function.__name__] = function
    for name in ("capitalised", "count", "exact_percent", "joined"):
        templates.filters[name] = getattr(formats, name)
    templates.globals["allowed_answers"] = allowed_answers
    return templates
