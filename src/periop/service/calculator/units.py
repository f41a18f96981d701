"""The units in which the calculator's laboratory values start."""

from collections.abc import Iterable, Sequence

from periop.errors import InputError, listed
from periop.messages import Setting
from periop.models.model import Model
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.spelling import name_key

# A system is known by how its units end. The first is the default.
_SYSTEMS = {"uk": "/L", "us": "/dL"}


def starting_units(models: Iterable[Model], choices: Sequence[str]) -> dict[str, str]:
    """A unit by input name. Each choice is a system, or ``haemoglobin=mmol/L``."""
    numbers = [each for model in models for each in model.inputs if isinstance(each, NumberInput)]
    tests = [each for each in numbers if each.units and "/" in each.unit]
    systems = [name for name in (next(iter(_SYSTEMS)), *map(name_key, choices)) if name in _SYSTEMS]
    units = {
        test.name: next((unit for unit in _units_of(test) if unit.endswith(_SYSTEMS[systems[-1]])), test.unit)
        for test in tests
    }
    for choice in choices:
        if name_key(choice) not in _SYSTEMS:
            units |= _named(tests, choice)
    return units


def _units_of(test: NumberInput) -> list[str]:
    return [test.unit, *test.units]


def _named(tests: Sequence[NumberInput], choice: str) -> dict[str, str]:
    name, _, unit = choice.partition("=")
    for test in tests:
        if name_key(name) in map(name_key, (test.name, *test.synonyms)):
            try:
                factor = test.factor(unit)
            except InputError:
                break
            return {test.name: next(each for each in _units_of(test) if test.factor(each) == factor)}
    raise InputError(
        "serve.bad_units",
        '{option} takes uk, us, or a test with its unit, such as haemoglobin=g/dL, not "{choice}".',
        "The models on offer have: {tests}.",
        option=Setting("units"),
        choice=choice,
        tests=listed(dict.fromkeys(f"{each.name} ({', '.join(_units_of(each))})" for each in tests))
        or "none",
        field="units",
    )
