"""What holds for every published model, whichever is added next."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from periop import list_models, load_model, risk, score
from periop.models.catalogue import choose
from periop.models.files import model_json
from periop.models.patient import patient_risks
from periop.scoring.score import column_prefix

TARGETS = [f"{model.name}:{outcome.name}" for model in list_models() for outcome in model.reported]


def patients(model, size, *, gaps, seed=0):
    """Random patients within the model's limits."""
    random = np.random.default_rng(seed)
    columns = {}
    for question in model.inputs:
        if question.name in model.supporting:
            continue  # at random, they would contradict the rest
        limits = [limit for limit in model.limits if limit.input == question.name]
        if question.kind == "category":
            barred = {level for limit in limits for level in limit.levels}
            values = random.choice(
                [name for name in question.level_names if name not in barred], size
            ).tolist()
        else:
            low = max([question.min, *(limit.min for limit in limits if limit.min is not None)])
            high = min([question.max, *(limit.below for limit in limits if limit.below is not None)])
            numbers = low + (high - low) * random.random(size) ** random.choice([1, 3], size)
            values = (np.floor(numbers) if question.whole else numbers).tolist()
        columns[question.name] = [
            None if gap else v for v, gap in zip(values, random.random(size) < gaps, strict=True)
        ]
    return pl.DataFrame(columns)


def added(frame, name):
    """Units are declared, because these patients' medians are like no real ones."""
    numbers = [each for each in choose(name).model.inputs if each.kind == "number" and each.units]
    mapping = {each.name: {"unit": each.unit} for each in numbers if each.name in frame}
    return score(frame, name, mapping=mapping)[:, frame.width :]


@pytest.mark.parametrize("name", TARGETS)
def test_results_are_identical_at_batch_sizes_1_7_and_all_and_for_one_patient(name):
    frame = patients(choose(name).model, 35, gaps=0.06)
    whole = added(frame, name)
    for size in (1, 7):
        assert pl.concat(added(batch, name) for batch in frame.iter_slices(size)).equals(whole)
    for answers, row in zip(frame.iter_rows(named=True), whole.iter_rows(), strict=True):
        one = risk(name, answers)
        assert (one.risk, one.risk_min, one.risk_max, one.note) == (*row[:3], row[-1])


@pytest.mark.parametrize("name", TARGETS)
def test_complete_answers_give_a_risk_that_lies_in_the_range_of_any_subset(name):
    target = choose(name)
    complete, partial = (added(patients(target.model, 400, gaps=gaps), name) for gaps in (0, 0.3))
    prefix = column_prefix(target)
    risks = complete[f"{prefix}_risk"].to_numpy()
    assert ((risks > 0) & (risks <= 1)).all()
    own_fill = patients(target.model, 400, gaps=0.3).select(
        pl.any_horizontal(False, *(pl.col(n).is_null() for n in target.model.fills))
    )
    inside = (partial[f"{prefix}_risk_min"].to_numpy() <= risks) & (
        risks <= partial[f"{prefix}_risk_max"].to_numpy()
    )
    assert (inside | own_fill.to_series().to_numpy()).all()
    assert partial.filter(pl.col(f"{prefix}_risk").is_null())[f"{prefix}_note"].null_count() == 0


@pytest.mark.parametrize("model", list_models(), ids=lambda model: model.name)
def test_a_model_says_where_it_comes_from_and_survives_saving(model, tmp_path):
    assert all([model.population, model.citation, model.confirmation])
    path = tmp_path / "saved.json"
    path.write_text(model_json(model), encoding="utf-8")
    assert load_model(path) == model


@pytest.mark.parametrize("model", list_models(), ids=lambda model: model.name)
def test_asa_six_is_outside_every_model(model):
    assert "asa" not in model.questions or risk(model, asa="VI").risk_max is None


def test_one_input_name_has_one_meaning():
    seen = {}
    for model in list_models():
        for question in model.inputs:
            assert seen.setdefault(question.name, question) == question, (model.name, question.name)


def test_no_column_name_could_be_two_inputs_of_a_model():
    for model in list_models():
        names = [name for question in model.inputs for name in {question.name, *question.synonyms}]
        assert len(names) == len(set(names)), model.name


def test_a_list_of_patients_gives_what_each_gives_alone_and_notes_what_it_cannot_read():
    model = load_model("p-possum")
    answers = patients(model, 20, gaps=0.05).to_dicts()
    *results, unread = patient_risks(model, model.outcome().name, [*answers, {"hb": 120}])
    assert results == [replace(risk(model, each), drivers=()) for each in answers]
    assert (unread.risk_max, "g/L" in unread.note) == (None, True)
