"""Which predictions and estimates are judged, and retraining."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from checks import refused
from sklearn.metrics import roc_auc_score

import periop
from periop.platform.db import schema
from periop.platform.db.access import CARD, Caller, record_access
from periop.platform.db.judgements import record_estimate
from periop.platform.db.models import add_model, live_version, promote
from periop.platform.performance import retraining
from periop.platform.performance.cohort import stored_cohort
from periop.platform.performance.review import review
from periop.platform.scoring.replay import replay
from periop.reports.builders import document_of
from periop.reports.rendering.page import render_page
from periop.synthetic.hospital import synthetic_hospital
from periop.synthetic.hospital.feed import journeys, moved
from tests.platform.live import (
    FEED,
    ICD9,
    NOW,
    OUTCOMES,
    at,
    booking,
    concept,
    diagnosis,
    drug,
    haemoglobin,
    patient,
    procedure,
    stay,
)

ICU = "icu_over_48h"


def intensive_care(of, hours):
    period = {"start": at(6), "end": at(6 + hours)}
    return stay(
        f"icu-{of}",
        of,
        99,
        type=[concept("urn:any", "ICU")],
        period=period,
        partOf={"reference": f"Encounter/{of}"},
    )


def admit(ward, *names):
    ward.post(
        *(
            each
            for name in names
            for each in (
                patient(name),
                booking(name, name),
                stay(name, name),
                drug(name, name),
                diagnosis("412", name, name),
            )
        )
    )


def discharge(ward, **icu_hours):
    ward.post(
        *(
            each
            for name, hours in icu_hours.items()
            for each in (procedure(name, name, 3, name), stay(name, name, 100), intensive_care(name, hours))
        )
    )


def test_one_prediction_for_each_operation_the_last_before_it_began(ward):
    admit(ward, "a", "cancelled", "error")
    ward.post(booking("second-booking", "a"))
    ward.wait(hours=2)
    ward.post(haemoglobin(11, of="a"))
    wanted = ward.planned("a")[0].prediction
    ward.wait(hours=2)  # it began an hour ago, early, and the store has not heard
    ward.post(haemoglobin(6, "o2", "a", hours=3.2))
    assert ward.planned("a")[0].prediction.risks != wanted.risks
    admit(ward, "late")
    ward.wait(days=10)
    discharge(ward, a=60, late=2)
    ward.post(
        procedure("also", "a", 3, "second-booking"), booking("cancelled", "cancelled", status="revoked")
    )
    ward.post(booking("error", "error", status="entered-in-error"))
    ward.rescorer.catch_up()
    found = review(ward.database, ward.rules)
    assert (found.performed, found.n, found.excluded) == (2, 1, {"no prediction before it began": 1})
    assert found.bookings == {"cancelled": 1, "performed": 3}
    assert found.outcomes[ICU].observed_expected.estimate == pytest.approx(1 / wanted.risks[ICU]["low"])


def test_outcomes_wait_until_they_could_have_gone_either_way(ward):
    ward.configure(follow_up_days=3650)
    admit(ward, "a", "b", "slow")
    ward.wait(days=10)
    discharge(ward, a=60, b=2)
    ward.post(patient("a", deceasedDateTime=at(200)), procedure("slow", "slow", 2, "slow"))
    ward.rescorer.catch_up()

    def counts(name):
        found = review(ward.database, ward.rules).outcomes[name]
        return found.n, found.events, found.pending

    assert counts(ICU) == counts("death_12m") == (0, 0, 2)
    assert review(ward.database, ward.rules).excluded == {"still in hospital": 1}
    ward.wait(days=354)
    assert (counts(ICU), counts("death_12m")) == ((2, 1, 0), (0, 0, 2))
    ward.wait(days=1)
    assert counts("death_12m") == (2, 1, 0)


def test_only_blind_estimates_meet_the_model(ward):
    names = ["blind", "other-saw", "own-card", "system-read", "unlinked", "late"]
    admit(ward, *names)
    me, stranger = Caller("me", "Practitioner/1", known_to_ehr=True), Caller("stranger", "stranger")
    for name, viewer in (
        ("other-saw", "Practitioner/2"),
        ("own-card", "Practitioner/1"),
        ("unlinked", "Practitioner/2"),
    ):
        record_access(ward.database, Caller("ehr", viewer), CARD, [(name, None)], showed_risk=True)
    record_access(
        ward.database, Caller("ehr"), "read a prediction", [("system-read", None)], showed_risk=True
    )
    for name, risk in zip(names, (0.9, 0.1, 0.5, 0.5, 0.5, 0.5), strict=True):
        ward.wait(hours=4 * (name == "late"))
        assert record_estimate(
            ward.database, stranger if name == "unlinked" else me, ward.planned(name)[0], {ICU: risk}
        )
    assert not record_estimate(ward.database, me, ward.planned("blind")[0], {ICU: 0.2})
    ward.wait(days=10)
    discharge(ward, **dict.fromkeys(names, 2) | {"blind": 60})
    ward.rescorer.catch_up()
    found = review(ward.database, ward.rules)
    assert sorted(found.estimates.values()) == [1, 2, 3]
    assert found.estimates["made after a risk had been shown"] == 3
    comparison = found.clinicians[ICU]
    assert (comparison.n, comparison.a.auroc.estimate, comparison.a.brier.estimate) == (
        2,
        1,
        pytest.approx(0.01),
    )


def test_corrections_and_merges_that_come_later(ward):
    admit(ward, "retracted", "changed", "merged")
    me = Caller("me", "me")
    ward.post(patient("duplicate"), booking("retracted", "retracted", code=concept("urn:theatres", "T1")))
    record_access(ward.database, me, "read a prediction", [("duplicate", None)], showed_risk=True)
    record_estimate(ward.database, me, ward.planned("merged")[0], {ICU: 0.5})
    ward.wait(days=10)
    discharge(ward, retracted=2, changed=2, merged=2)
    ward.post(patient("duplicate", link=[{"type": "replaced-by", "other": {"reference": "Patient/merged"}}]))
    ward.post(procedure("changed", "changed", 3, "changed", code=concept(ICD9, "47.09")))
    ward.rescorer.catch_up()
    found = review(ward.database, ward.rules)
    assert (found.n, found.other_code, found.excluded) == (
        2,
        1,
        {"its prediction was retracted, after a correction": 1},
    )
    assert found.estimates == {"made after a risk had been shown": 1}


def test_each_model_is_judged_on_its_own_predictions(ward):
    admit(ward, "a")
    ward.wait(days=10)
    discharge(ward, a=60)
    second = add_model(ward.database, ward.version.model.model_copy(update={"name": "second"}), "file")
    promote(ward.database, second, FEED)
    ward.rescorer.catch_up()
    found = review(ward.database, ward.rules)
    assert (found.live, list(found.by_version)) == (second.label, [ward.version.label])
    assert f"{second.label}, has no analysed operation" in render_page(document_of(found))


def test_an_outcome_that_the_feed_cannot_tell_is_unknown_and_not_pending(ward):
    admit(ward, "a")
    ward.wait(days=10)
    ward.post(procedure("a", "a", 3, "a"), stay("a", "a", 100))
    found = review(ward.database, ward.rules).outcomes[ICU]
    assert (found.n, found.pending, found.unknown) == (0, 0, 1)


def test_operations_that_are_dated_at_discharge_stop_the_review(ward):
    ward.wait(days=10)
    ward.post(*(each for n in "abcde" for each in (patient(n), stay(n, n, 100), procedure(n, n, 99, None))))
    with refused("records.dated_at_discharge"):
        review(ward.database, ward.rules)
    ward.configure(trust_operation_dates=True)
    assert stored_cohort(ward.database, ward.rules).height == 5


def test_an_estimate_for_another_operation_is_not_compared(ward):
    admit(ward, "a")
    record_estimate(ward.database, Caller("me", "me"), ward.planned("a")[0], {ICU: 0.5})
    ward.wait(minutes=1)
    ward.post(booking("a", "a", code=concept(ICD9, "47.09")))
    ward.wait(days=10)
    discharge(ward, a=60)
    assert review(ward.database, ward.rules).estimates == {
        "made before the booking was changed to another operation": 1
    }


def test_a_risk_that_stayed_a_range_is_counted_and_not_guessed(ward):
    ward.post(patient("a"), booking("a", "a"))
    risk = ward.planned("a")[0].prediction.risks[ICU]
    assert risk["low"] < risk["high"]
    ward.wait(days=10)
    discharge(ward, a=60)
    found = review(ward.database, ward.rules).outcomes[ICU]
    assert (found.n, found.range_only) == (0, 1)


def test_an_empty_store_has_a_review_and_nothing_to_retrain_on(ward):
    assert "0 operations analysed" in render_page(document_of(review(ward.database, ward.rules)))
    with refused("retrain.no_operations"):
        retraining.retrain(ward.database, ward.rules, FEED)


def test_a_challenger_is_tried_on_later_patients_and_does_not_go_live(ward, tmp_path, monkeypatch):
    ward.configure(deaths_lag_days=0)
    hospital = synthetic_hospital(500, seed=2)
    everyone = list(journeys(moved(hospital.tables, dict.fromkeys(hospital.truth["patient_id"], 4100))))
    replay(ward.rescorer, everyone, {each.patient_id: NOW for each in everyone})
    cohort = stored_cohort(ward.database, ward.rules)
    returning = cohort["patient_id"][0]
    ward.post(
        *(
            each | {"period": {"start": "2023-06-01", "end": "2023-06-09"}}
            for each in [stay("again", returning, 1)]
        ),
        procedure("again", returning, based_on=None, performedDateTime="2023-06-02"),
    )
    taught, train = [], retraining.train
    monkeypatch.setattr(
        retraining, "train", lambda rows, **options: taught.append(rows) or train(rows, **options)
    )
    options = {
        "complications": OUTCOMES[1:2],
        "mortality": OUTCOMES[2:],
        "predictors": ["age", "lab_haemoglobin_last"],
    }
    with refused("retrain.test_overlaps_training"):
        retraining.retrain(ward.database, ward.rules, FEED, test_from=date(2005, 1, 1))
    result = retraining.retrain(
        ward.database, ward.rules, FEED, out=tmp_path / "new.json", workers=1, **options
    )
    assert (result.trained_on, result.set_aside, result.tested_on) == (374, 1, 126)
    assert taught[0]["date"].max() <= result.test_from - timedelta(days=1)
    assert returning not in taught[0]["patient_id"]
    later = (
        stored_cohort(ward.database, ward.rules).filter(pl.col("date") >= result.test_from).drop("began_at")
    )
    scored = periop.score(later, [ward.version.model, tmp_path / "new.json"])
    old, new = (roc_auc_score(later[ICU], column) for column in scored.select(pl.col(f"^.*{ICU}_risk$")))
    assert np.isclose(result.outcomes[ICU].auroc_difference.estimate, new - old)
    assert result.dropped == ("acute_kidney_injury",)
    assert f"promote {result.version}" in render_page(document_of(result))
    with ward.database.reading() as connection:
        assert live_version(connection).id == ward.version.id
    assert len(ward.rows(schema.models)) == 2
