"""What the median of a group of surgical patients can be. It shows when a whole column is in another unit."""

from periop.errors import InputError
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.shared import shared_input_called

# Wide enough for children, emergencies and intensive care. Two pairs of units overlap, so their edges are close:
# a usual haemoglobin is 8.3 mmol/L, and a usual urea nitrogen 15 mg/dL.
_MEDIANS = {
    "age": ("years", 0, 105),
    "albumin": ("g/L", 12, 60),
    "blood_loss": ("mL", 3, 10_000),
    "creatinine": ("mg/dL", 0.1, 14),
    "duration": ("hours", 0.05, 14),
    "haemoglobin": ("g/dL", 9.2, 22),
    "urea": ("mmol/L", 1.5, 13),
    "weight": ("kg", 0.4, 200),
    "white_cells": ("10^9/L", 0.5, 100),
}


def likelier_units(question: NumberInput, median: float) -> list[str]:
    """The units in which this median makes sense, likeliest first, if it makes none in the question's own."""
    low, high = _limits(question)
    if low <= median <= high:
        return []
    fitting = {
        unit: median * factor for unit, factor in question.units.items() if low <= median * factor <= high
    }
    return sorted(fitting, key=lambda unit: abs(fitting[unit] - (low + high) / 2))


def _limits(question: NumberInput) -> tuple[float, float]:
    shared = shared_input_called(question.name)
    try:
        unit, low, high = _MEDIANS[shared.name if shared else question.name.casefold()]
        return low * question.factor(unit), high * question.factor(unit)
    except (KeyError, InputError):
        return question.min, question.max
