"""The report of `periop.congenital.develop`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from periop.congenital.fitting import FULL, LocalModel
from periop.congenital.recipe import ADULT_AGE
from periop.development.design.preprocessing import POOLED
from periop.development.methods.report import coefficient_table
from periop.errors import counted
from periop.reports import formats
from periop.reports.builders import builder
from periop.reports.congenital import mortality, quality
from periop.reports.document import Block, Document, Section, Table, Text
from periop.reports.flow import flow_table
from periop.reports.validation import calibration, discrimination, subgroups
from periop.reports.validation.words import Words

_TERMS = {
    "age": "Age, per year",
    "age_band": "Age band",
    "weight": "Weight, per kg",
    "specific_procedure": "Procedure",
    "bypass": "On bypass",
    "diagnosis_risk": "Diagnosis risk",
    "single_ventricle": "Univentricular heart",
    "comorbidity": "Comorbidity other than Down syndrome",
}
_CATEGORIES = ("age_band", "specific_procedure", "diagnosis_risk")


@builder.register
def local_model_document(result: LocalModel) -> Document:
    test, words = result.test, Words.of(result.test)
    full = replace(test, predictors={FULL: test.predictors[FULL]})
    return Document(
        f"A local model for children’s heart surgery: {result.name}",
        f"{result.table}: {counted(result.n, 'episode')}, {counted(result.events, 'death')} within 30 days",
        [
            Section("What was found", _findings(result)),
            Section("The model", _model(result)),
            Section(
                "Discrimination in the test set", discrimination.blocks(replace(test, comparisons=()), words)
            ),
            Section("Calibration in the test set", _quiet(calibration.blocks(full, words))),
            Section("Subgroups of the test set", _quiet(subgroups.blocks(full, words))),
            Section("Mortality in the development set", mortality.blocks(result.mortality)),
            Section("Rows", [flow_table(result.rows, result.exclusions, (result.n, result.events), "death")]),
            Section("Data quality", quality.blocks(result.quality)),
            Section("Methods", [*_methods(result), quality.credit()]),
        ],
    )


def _quiet(blocks: Iterable[Block]) -> list[Block]:
    return [replace(block, summary=False) for block in blocks]


def _findings(result: LocalModel) -> Iterator[Block]:
    test, full = result.test, result.test.predictors[FULL]
    yield Text(
        f"In the test set, whose children played no part in fitting, the AUROC was {formats.estimate(full.auroc)}, "
        f"against {formats.estimate(result.apparent.auroc)} in the development set. There were "
        f"{counted(test.events, 'death')} where {formats.number(full.expected, 1)} were predicted.",
        summary=True,
    )
    differences = {each.b: each.auroc_difference for each in test.comparisons if each.a == FULL}
    models = (
        {
            "Model": name,
            "AUROC": formats.estimate(each.auroc, 3),
            "Against the full model": formats.estimate(differences[name], 3)
            if name in differences
            else formats.ABSENT,
            "p": formats.p_value(differences[name].p if name in differences else None),
            "Observed/expected": formats.estimate(each.observed_expected),
        }
        for name, each in test.predictors.items()
    )
    caption, note = "The three models in the test set (95% CI).", "p is from DeLong’s paired test."
    yield Table.of("comparison", caption, models, note=note, summary=True)
    parts = (
        {
            "Set": name.capitalize(),
            "Children": formats.count(part.patients),
            "Episodes": formats.count(part.n),
            "Deaths": formats.count(part.events),
            "Missing or anomalous weights": formats.composed(
                "{} excluded" if name == "test" else "{} replaced", formats.count(part.anomalous_weights)
            ),
        }
        for name, part in result.parts.items()
    )
    yield Table.of("split", "The two sets. No child is in both.", parts, summary=True)


def _model(result: LocalModel) -> Iterator[Block]:
    yield Table.of(
        "diagnosis-groups",
        "The diagnosis risk groups that the tree found in the development set.",
        (
            {"Risk": each.level, "Primary diagnoses": "; ".join(each.diagnoses)} | mortality.cells(each)
            for each in result.diagnosis_groups
        ),
        note="The groups were chosen to differ, so their mortalities here differ more than they will in new patients.",
        labels=2,
    )
    pooled = formats.joined(result.low_volume_procedures) or "none"
    named = {_term(result, term): each for term, each in result.coefficients.items()}
    references = (f"{_TERMS[name].lower()}, {result.references[name]}" for name in _CATEGORIES)
    yield replace(
        coefficient_table(named, 0.95, firth=result.firth),
        note=f"The reference levels are: {'; '.join(references)}. Low-volume procedures, with fewer than "
        f"{counted(result.low_volume, 'episode')}: {pooled}. The intervals take the diagnosis groups as given, so "
        "those of the groups are too narrow.",
        summary=False,
    )


def _term(result: LocalModel, term: str) -> str:
    name, _, level = term.partition("=")
    if name == "era":
        return f"From {result.era_from}"
    if name in _CATEGORIES:
        return f"{_TERMS[name]}: {'low-volume' if level == POOLED else level}"
    return _TERMS.get(name, name)


def _methods(result: LocalModel) -> Iterator[str]:
    yield " ".join(
        [
            "The model is that of Pagel and others (Health Serv Deliv Res 2013), fitted afresh to children under "
            f"{ADULT_AGE}.",
            *result.methods,
        ]
    )
    yield (
        "Children were dealt at random into the two sets, balanced by outcome and by the year and centre of their "
        "first operation. The diagnosis groups, the low-volume procedures, the mean weights for age and the "
        "coefficients all come from the development set alone, and the saved model is the one that was tested. The "
        "groups are the leaves of a classification tree on the primary diagnosis, pooled into three. Intervals "
        "treat episodes as independent."
    )
