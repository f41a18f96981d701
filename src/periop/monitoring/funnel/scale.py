"""Whether a column holds counts or rates. States publish expected rates, which taken as counts accuse every unit."""

import re
from typing import NoReturn

import numpy as np

from periop.arrays import BoolArray, FloatArray
from periop.errors import TableError, listed
from periop.messages import Message, Setting
from periop.stats.proportions import observed_expected
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.inputs import NumberInput
from periop.vocabulary.spelling import name_key

COUNT, PERCENT = "count", "%"
_RATES = {PERCENT: 0.01, "proportion": 1.0, "per 1000": 0.001, "per 10000": 0.0001, "per 100000": 0.00001}
# The first that fits says what a heading holds.
_HEADINGS = {
    "per 100000": r"\bper 100 ?000\b",
    "per 10000": r"\bper 10 ?000\b",
    "per 1000": r"‰|\bper (?:1 ?000|thousand|mille)\b",
    PERCENT: r"%|\b(?:pct|perc|percent(?:age)?|per (?:cent|100|hundred))\b",
    "ratio": r"\b(?:ratio|o e|oe|h?smr|shmi)\b",
    COUNT: r"\b(?:number|count|no of)\b|\b(?:deaths|cases|operations)\b(?! rate)|\bat .+ rates?\b",
    "rate": r"\b(?:rates?|proportion|probability)\b",
}
_OBSERVED = re.compile(r"\b(?:observed|crude|actual|adjusted|standardi[sz]ed|ramr|omr)\b")
_PREDICTED = re.compile(r"\b(?:exp|pred|model)")
_FAR, _NEAR = 2, 1.5
_STRAY, _FEWEST_DEATHS = 5, 5
_MOST_DYING = 0.7
_DECISIVE = np.log(100)  # a likelihood ratio
_OVERRIDE = "If the column is right as it is, add {override}."


def require_counts(data: LoadedTable, name: str) -> None:
    """Refuse cases or deaths whose heading says that they are rates, which may have been rounded to whole numbers."""
    if (said := _said(data, name)) not in (None, COUNT):
        _refuse("funnel.rate_as_count", data, name, "its heading says that it holds rates, not counts", said)


def require_deaths(data: LoadedTable, name: str, share: float, event: str) -> None:
    """Refuse a column of survivors. Another ``event`` than death may well befall most patients."""
    is_named = re.search("surviv|alive", _heading(data, name))
    if (share > 0.5 and is_named) or (_MOST_DYING < share < 1 and event == "death"):
        _refuse("funnel.survivors_as_deaths", data, name, "it seems to count survivors, not deaths", None)


def read_expected(data: LoadedTable, name: str, cases: FloatArray, *, is_rate: bool) -> FloatArray:
    """Each row's expected deaths."""
    unit = _declared(data, name)
    if unit == COUNT and is_rate:
        _refuse("funnel.not_percent", data, name, "the mapping says that it holds numbers of deaths", COUNT)
    if not is_rate:
        if unit in _RATES or data.shows_percent(name):
            raise TableError(
                "funnel.rate_as_expected",
                '{table}, column "{column}": it holds rates, not numbers of deaths.',
                "{advice}",
                table=data.table.name,
                column=name,
                advice=_advice(name, PERCENT),
            )
        return data.numbers(name)
    data.refuse_shares_among_percent(name)
    factor = _RATES[unit or PERCENT]
    data.table.assumed.add(
        "assumed.expected_rate",
        'Expected deaths are the cases times "{column}", which holds {scale}.',
        column=name,
        scale=_in_words(unit or PERCENT),
    )
    question = NumberInput(name=name, label=name, units={"%": 0.01 / factor})
    return data.numbers(name, question) * factor * cases


def check_expected(
    data: LoadedTable, name: str, counts: tuple[FloatArray, ...], used: BoolArray, *, is_rate: bool
) -> None:
    """Refuse a column whose heading says that it is on another scale, or whose values fit only another."""
    if _declared(data, name) in _RATES:
        return
    code = "funnel.not_percent" if is_rate else "funnel.rate_as_expected"
    taken, said, heading = PERCENT if is_rate else COUNT, _said(data, name), _heading(data, name)
    if said == "ratio" or (_OBSERVED.search(heading) and not _PREDICTED.search(heading) and said != COUNT):
        why = "its heading says that it holds a result, not what a risk model predicts"
        _refuse("funnel.result_as_expected", data, name, why, None)
    if is_rate and data.shows_percent(name):
        return
    if said not in ((None, PERCENT, "rate") if is_rate else (None, COUNT)):
        _refuse(code, data, name, f"its heading says that it holds {_in_words(said)}", said)
    cases, deaths, expected = (each[used] for each in counts)
    written = expected / cases / _RATES[PERCENT] if is_rate else expected
    if expected.sum() > _MOST_DYING * cases.sum() and _is_far(deaths.sum(), expected.sum()):
        _refuse(
            "funnel.survivors_as_expected",
            data,
            name,
            "it seems to count cases or survivors, not deaths",
            None,
        )
    if ratios := _better_scale(written, cases, int(deaths.sum()), taken):
        fits = (f"{ratio:.3g} if it holds {_in_words(scale)}" for scale, ratio in ratios.items())
        _refuse(code, data, name, f"observed over expected is {', and '.join(fits)}", list(ratios)[-1])
    if other := _scale_by_size(written, cases, deaths, taken):
        trend = "grows" if is_rate else "does not grow"
        why = f"it {trend} with the cases, and fits the deaths far better if it holds {_in_words(other)}"
        _refuse(code, data, name, why, other)
    if _is_like_ratios(written, cases, (100,) if is_rate else (1, 100)) and _is_far(
        deaths.sum(), expected.sum()
    ):
        why = (
            "it fits the deaths badly, and looks like a ratio of observed to expected deaths, such as an SMR"
        )
        _refuse("funnel.result_as_expected", data, name, why, None)
    _refuse_stray_row(data, name, (cases, deaths, expected, written), used, taken)


def _refuse_stray_row(
    data: LoadedTable, name: str, figures: tuple[FloatArray, ...], used: BoolArray, taken: str
) -> None:
    """One unit may have sent in a rate where the others sent counts, or the reverse."""
    cases, deaths, expected, written = figures
    is_stray = _are_apart(expected / cases, np.median(expected / cases)) & _are_apart(expected, deaths)
    for row in np.flatnonzero(is_stray & (deaths >= _FEWEST_DEATHS)):
        if ratios := _better_scale(written[[row]], cases[[row]], int(deaths[row]), taken):
            raise TableError(
                "funnel.mixed_scales",
                "{place}: {value:g} is far from the other rows, and fits the row's deaths only among {scale}. "
                "Put the whole column on one scale.",
                _OVERRIDE,
                place=data.place(name, int(np.flatnonzero(used)[row])),
                value=float(written[row]),
                scale=_in_words(list(ratios)[-1]),
                override=Setting("as_given", True),
            )


def _are_apart(values: FloatArray, others: FloatArray | np.floating) -> BoolArray:
    return (values > _STRAY * others) | (_STRAY * values < others)


def _is_like_ratios(written: FloatArray, cases: FloatArray, pars: tuple[int, ...]) -> bool:
    """Whether the values lie about one of the ``pars``, whatever the units' sizes."""
    if len(written) < 3 or _grows_with(written, cases):
        return False
    return any(0.75 < np.median(written) / par < 1.25 for par in pars)


def _is_far(observed: float, expected: float) -> bool:
    """Whether O/E is beyond twofold, and not by chance."""
    ratio = observed_expected(int(observed), expected)
    return ratio.excludes(1) and not 1 / _FAR <= observed / expected <= _FAR


def _better_scale(written: FloatArray, cases: FloatArray, observed: int, taken: str) -> dict[str, float]:
    """O/E on the scale ``taken`` and on another, if it is beyond twofold on the first and near 1 on the second."""
    if not observed or not written.any():
        return {}
    totals = {COUNT: float(written.sum())} | {
        unit: factor * float(written @ cases) for unit, factor in _RATES.items()
    }
    others = [COUNT] if _grows_with(written, cases) else totals
    best = min(others, key=lambda scale: abs(np.log(observed / totals[scale])))
    other = observed_expected(observed, totals[best])
    ratios = {scale: observed / totals[scale] for scale in (taken, best)}
    is_near = 1 / _FAR < ratios[best] < _FAR and not (other.is_above(_NEAR) or other.is_below(1 / _NEAR))
    return ratios if is_near and _is_far(observed, totals[taken]) else {}


def _scale_by_size(written: FloatArray, cases: FloatArray, deaths: FloatArray, taken: str) -> str | None:
    """Another scale that fits row by row. Totals cannot tell per cent from counts in units of about 100 cases."""
    given = written > 0
    written, cases, deaths = written[given], cases[given], deaths[given]
    if not deaths.any() or not _grows_with(written * cases if taken == COUNT else written, cases):
        return None
    expected = {COUNT: written} | {unit: factor * written * cases for unit, factor in _RATES.items()}
    log_likelihood = {scale: deaths @ np.log(each) - each.sum() for scale, each in expected.items()}
    best = max(_RATES, key=log_likelihood.__getitem__) if taken == COUNT else COUNT
    is_better = log_likelihood[best] - log_likelihood[taken] > _DECISIVE
    return best if is_better and not _is_far(deaths.sum(), expected[best].sum()) else None


def _in_words(scale: str | None) -> str:
    words = {
        COUNT: "numbers of deaths",
        PERCENT: "percentages",
        "proportion": "shares from 0 to 1",
        "rate": "rates",
    }
    return words.get(scale or "", f"rates {scale}")


def _grows_with(values: FloatArray, cases: FloatArray) -> bool:
    """Whether the values plainly keep step with the cases, as expected deaths do and rates do not."""
    given = values > 0
    sizes, logs = np.log(cases[given]), np.log(values[given])
    return bool(given.sum() >= 5 and np.std(logs - sizes) < 0.4 * np.std(logs))


def _declared(data: LoadedTable, name: str) -> str | None:
    """The unit that a mapping gives the rate."""
    if (unit := data.entry(name).unit) is None:
        return None
    known = {name_key(each): each for each in _RATES} | {"percent": PERCENT, COUNT: COUNT}
    if name_key(unit) not in known:
        raise TableError(
            "funnel.unknown_unit",
            'The mapping gives "{column}" in {unit}, but a rate is in one of: {units}.',
            column=name,
            unit=unit,
            units=listed(_RATES),
        )
    return known[name_key(unit)]


def _heading(data: LoadedTable, name: str) -> str:
    """A column's heading as lower-case words."""
    heading = data.entry(name).column or name
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[%‰]", heading)).lower()


def _said(data: LoadedTable, name: str) -> str | None:
    heading = _heading(data, name)
    return next((scale for scale, words in _HEADINGS.items() if re.search(words, heading)), None)


def _advice(name: str, scale: str | None) -> Message | str:
    if scale == COUNT:
        return Message("funnel.give_counts", "Give it as {option}.", option=Setting("expected", name))
    option = Setting("expected_percent", name)
    if scale in (PERCENT, "rate"):
        return Message("funnel.give_percent", "Give a rate in per cent as {option}.", option=option)
    if scale not in _RATES:
        return ""
    return Message(
        "funnel.declare_unit",
        'Give it as {option}, with   unit = "{unit}"   under [{column}] in a mapping file.',
        option=option,
        unit=scale,
        column=name,
    )


def _refuse(code: str, data: LoadedTable, name: str, why: str, scale: str | None) -> NoReturn:
    raise TableError(
        code,
        '{table}, column "{column}": {why}.',
        "{advice}",
        _OVERRIDE,
        table=data.table.name,
        column=name,
        why=why,
        scale=scale,
        advice="" if code == "funnel.rate_as_count" else _advice(name, scale),
        override=Setting("as_given", True),
    )
