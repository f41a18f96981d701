"""What the median of a group of surgical patients can be. It shows when a whole column is in another unit."""

from periop.errors import InputError
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.shared import shared_input_called

# Wide enough for children, emergencies and intensive care. Two pairs of units overlap, so their edges are close:
# a usual haemoglobin is 8.3 mmol/L, and a usual urea nitrogen 15 mg/dL.
_MEDIANS = {
    "age": ("years", 0, 105),
    "albumin": ("g/L", 12, 60),
    "alkaline_phosphatase": ("U/L", 30, 600),
    "alt": ("U/L", 8, 450),
    "aptt": ("s", 20, 80),
    "ast": ("U/L", 8, 450),
    "bicarbonate": ("mmol/L", 12, 35),
    "bilirubin": ("µmol/L", 5.5, 93),
    "blood_loss": ("mL", 3, 10_000),
    "calcium": ("mmol/L", 1.7, 3.2),
    "chloride": ("mmol/L", 85, 120),
    "creatinine": ("mg/dL", 0.1, 14),
    "crp": ("mg/L", 0.7, 350),
    "duration": ("hours", 0.05, 14),
    "egfr": ("mL/min/1.73m2", 5, 150),
    "glucose": ("mmol/L", 3, 20),
    "haematocrit": ("%", 20, 60),
    "haemoglobin": ("g/dL", 9.2, 22),
    "hba1c": ("%", 4, 12),
    "inr": ("ratio", 0.8, 3.5),
    "lactate": ("mmol/L", 0.5, 6),
    "magnesium": ("mmol/L", 0.5, 1.3),
    "nt_probnp": ("ng/L", 5, 20000),
    "phosphate": ("mmol/L", 0.6, 2.2),
    "platelets": ("10^9/L", 30, 600),
    "potassium": ("mmol/L", 3, 6),
    "pulse": ("/min", 50, 170),
    "red_cell_width": ("%", 11, 22),
    "sodium": ("mmol/L", 120, 155),
    "systolic": ("mmHg", 50, 180),
    "troponin": ("ng/L", 1, 2000),
    "urea": ("mmol/L", 1.5, 13),
    "weight": ("kg", 0.4, 200),
    "white_cells": ("10^9/L", 0.5, 100),
}
_FAR_APART = 4


def likelier_units(question: NumberInput, median: float) -> list[str]:
    """The units in which this median makes sense, likeliest first, if it makes none in the question's own."""
    low, high = _limits(question)
    if low <= median <= high:
        return []
    fitting = {
        unit: median * factor for unit, factor in question.units.items() if low <= median * factor <= high
    }
    return sorted(fitting, key=lambda unit: abs(fitting[unit] - (low + high) / 2))


def evident_unit(question: NumberInput, median: float) -> str | None:
    """The one unit that a column with this median can be in, if there is no doubt."""
    if question.name not in _MEDIANS:
        return None
    low, high = _limits(question)
    factors = {question.unit: 1.0, **question.units}
    fitting = [unit for unit, factor in factors.items() if low <= median * factor <= high]
    if len({factors[unit] for unit in fitting}) != 1:
        return None
    # An anaemic group's haemoglobin in g/dL looks like a usual one in mmol/L.
    is_close = 1 < max(factors[fitting[0]], 1 / factors[fitting[0]]) < _FAR_APART
    return None if is_close else fitting[0]


def _limits(question: NumberInput) -> tuple[float, float]:
    shared = shared_input_called(question.name)
    try:
        unit, low, high = _MEDIANS[shared.name if shared else question.name.casefold()]
        return low * question.factor(unit), high * question.factor(unit)
    except (KeyError, InputError):
        return question.min, question.max
