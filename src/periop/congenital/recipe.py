"""The model of Pagel and others, Health Serv Deliv Res 2013, as a recipe to fit to one's own episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from periop.arrays import BoolArray, FloatArray, IntArray
from periop.congenital.audit import Audit
from periop.congenital.mortality import AGE_EDGES, age_bands
from periop.development.design.dataset import Category, Dataset, Number, Predictor
from periop.development.export.model_file import model_of
from periop.development.methods.logistic.method import LogisticMethod, RegressionFit
from periop.models.catalogue import load_model
from periop.models.model import Fill, Model, Restriction
from periop.models.terms import BandsTerm, LevelsTerm, Term
from periop.stats.fitting.cart import Column, grow, pool
from periop.tables.columns.categories import Categories
from periop.vocabulary.inputs import CategoryInput, Input, Level, NumberInput

ADULT_AGE = 16
LOW_VOLUME = 70
PROCEDURE = "specific_procedure"
_TREE_DEPTH = 5
_SMALLEST_LEAF = 50
_RISK_NAMES = {1: ("all",), 2: ("low", "high"), 3: ("low", "medium", "high")}
_AGE_LEVELS = ("neonate", "infant", "child")
_ERAS = ("earlier", "later")
_YEAR = NumberInput(
    name="operation_year",
    label="Time of the operation",
    help="As a year with a fraction: 2020.5 is early July 2020.",
    min=1900,
    max=2200,
)
_OUTCOME = {"name": "death", "label": "Death within 30 days", "mortality": True, "horizon_days": 30}


@dataclass(frozen=True)
class Recipe:
    """Every record's predictors, with all that had to be learnt taken from the ``fitted`` records alone."""

    predictors: Mapping[str, Predictor]
    died: BoolArray
    fitted: BoolArray
    method: LogisticMethod
    diagnoses: Categories
    diagnosis_risk: Categories
    """Each diagnosis's risk group."""
    era_from: float | None

    @classmethod
    def learn(
        cls,
        audit: Audit,
        weight: FloatArray,
        died: BoolArray,
        fitted: BoolArray,
        era_from: float | None,
        low_volume: int,
    ) -> Self:
        """``era_from`` is in years. Procedures with fewer than ``low_volume`` fitted episodes are pooled."""
        groups, age, shared = audit.groups, audit.extract.age.values, load_model("prais4").questions
        diagnoses = groups.primary_diagnosis
        risk = _risk_groups(diagnoses, died, fitted)
        predictors: list[Predictor] = [
            _number(shared["age"], age),
            _category("age_band", "Age band", _AGE_LEVELS, age_bands(age).codes),
            _number(shared["weight"], weight),
            _category(
                PROCEDURE, "Specific procedure", *_reference_first(groups.specific_procedure, fitted & died)
            ),
            _flag("bypass", "On bypass", groups.flags["bypass"]),
            _category("diagnosis_risk", "Diagnosis risk group", risk.labels, risk.codes[diagnoses.codes]),
            _flag("single_ventricle", "Univentricular heart", groups.single_ventricle),
            _flag("comorbidity", "Comorbidity other than Down syndrome", groups.comorbidity),
        ]
        if era_from is not None:
            predictors.append(
                _category("era", "Era", _ERAS, (audit.timeline.years >= era_from).astype(np.intp))
            )
        by_name = {each.question.name: each for each in predictors}
        return cls(
            by_name, died, fitted, LogisticMethod(pool={PROCEDURE: low_volume}), diagnoses, risk, era_from
        )

    @property
    def references(self) -> dict[str, str]:
        """The level from which each category's coefficients are measured."""
        return {
            name: each.question.level_names[0]
            for name, each in self.predictors.items()
            if isinstance(each, Category)
        }

    def fit(self, names: Sequence[str]) -> tuple[RegressionFit, Dataset]:
        """A logistic regression on these predictors."""
        chosen: list[Any] = [self.predictors[name] for name in names]
        data = Dataset.of(
            [type(each)(each.question, each.values[self.fitted]) for each in chosen], self.died[self.fitted]
        )
        return (self.method if PROCEDURE in names else LogisticMethod()).fit(data), data

    def model(self, fit: RegressionFit, data: Dataset, name: str) -> Model:
        """The fit as a model file that asks only what an extract holds: no age band, risk group or era."""
        plain = model_of(
            fit,
            data,
            _OUTCOME,
            name=name,
            title="Local model for children's heart surgery",
            population=f"Children under {ADULT_AGE} having heart surgery: the first operation of a 30-day episode.",
            citation="Fitted locally by the method of Pagel C, Brown KL, et al. Health Serv Deliv Res 2013.",
            audit_only=True,
        )
        age = self.predictors["age"].question
        sources: dict[str, Input] = {
            "age_band": age,
            "diagnosis_risk": _question("primary_diagnosis", "Primary diagnosis", self.diagnoses.labels),
            "era": _YEAR,
        }
        inputs = {each.name: each for each in (age, *(sources.get(each.name, each) for each in plain.inputs))}
        (outcome,) = plain.outcomes
        formula = outcome.formula.model_copy(
            update={"terms": tuple(map(self._on_source, outcome.formula.terms))}
        )
        later = Fill(value=self.era_from or 0, note="taken to be in the later era")
        fields = {
            "inputs": tuple(inputs.values()),
            "outcomes": (outcome.model_copy(update={"formula": formula}),),
            # A mean stands in for a weight only while the model is fitted.
            "fills": {_YEAR.name: later} if _YEAR.name in inputs else {},
            "limits": (
                Restriction(
                    input="age", below=ADULT_AGE, note=f"age {ADULT_AGE} or over is outside the model"
                ),
            ),
        }
        return Model.model_validate({name: getattr(plain, name) for name in Model.model_fields} | fields)

    def _on_source(self, term: Term) -> Term:
        """A term on something derived, rewritten on what it was derived from."""
        if not isinstance(term, LevelsTerm):
            return term

        def values(levels: Sequence[str]) -> tuple[float, ...]:
            return tuple(term.values.get(level, 0.0) for level in levels)

        if term.input == "age_band":
            return BandsTerm(input="age", edges=AGE_EDGES, values=values(_AGE_LEVELS), typical=term.typical)
        if term.input == "era" and self.era_from is not None:
            return BandsTerm(
                input=_YEAR.name, edges=(self.era_from,), values=values(_ERAS), typical=term.typical
            )
        if term.input == "diagnosis_risk":
            risks = values([self.diagnosis_risk.labels[code] for code in self.diagnosis_risk.codes])
            by_diagnosis = dict(zip(self.diagnoses.labels, risks, strict=True))
            return LevelsTerm(input="primary_diagnosis", values=by_diagnosis, typical=term.typical)
        return term


def _risk_groups(diagnoses: Categories, died: BoolArray, fitted: BoolArray) -> Categories:
    """A tree on the diagnosis alone, its leaves pooled into three. One that no episode had follows the majority."""
    size, codes = len(diagnoses.labels), diagnoses.codes[fitted]
    events = died[fitted].astype(np.float64)
    (root,) = grow(
        [Column(codes, size, None)], events, np.ones(len(codes)), [_SMALLEST_LEAF], _TREE_DEPTH
    ).values()
    pooled, levels = pool(root, len(_RISK_NAMES)), np.arange(size)
    return Categories(pooled.root.groups_of([levels], levels), _RISK_NAMES[len(pooled.events)])


def _reference_first(levels: Categories, deaths: BoolArray) -> tuple[list[str], IntArray]:
    """The labels and codes, with the level that has most deaths first: as the reference, it keeps intervals narrow."""
    reference = np.bincount(levels.codes[deaths]).argmax()
    order = np.argsort(np.arange(len(levels.labels)) != reference, kind="stable")
    return [levels.labels[code] for code in order], np.argsort(order)[levels.codes]


def _question(name: str, label: str, levels: Sequence[str]) -> CategoryInput:
    return CategoryInput(name=name, label=label, levels=tuple(Level(name=level) for level in levels))


def _category(name: str, label: str, levels: Sequence[str], codes: IntArray) -> Category:
    return Category(_question(name, label, levels), codes)


def _flag(name: str, label: str, present: BoolArray) -> Category:
    question = _question(name, label, ("no", "yes")).model_copy(update={"spelling": "yes_no"})
    return Category(question, present.astype(np.intp))


def _number(question: Input, values: FloatArray) -> Number:
    assert isinstance(question, NumberInput)
    return Number(question, values)
