"""Refits that keep a scale's order, and updates of another program's risks."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from periop import recalibrate, risk
from periop.link import expit, logit
from tests.checks import refused, warned

pytestmark = pytest.mark.filterwarnings("ignore:Too few events")
USUAL = {
    "age": 50,
    "asa": "I",
    "urgency": "elective",
    "severity": "minor",
    "specialty": "other",
    "cancer": "no",
}


def refitted(name, deaths):
    """SORT refitted to 1,000 patients at each of some levels of one input, with so many deaths."""
    rows = [
        {**USUAL, name: level, "died": row < count} for level, count in deaths.items() for row in range(1000)
    ]
    result = recalibrate(pl.DataFrame(rows), "died", "sort", method="refit", resamples=20, duplicates="keep")
    return result, lambda level: risk(result.model, {**USUAL, name: level}).risk


def log_odds_ratio(high, low):
    return float(np.diff(logit(np.array([low, high])))[0])


def test_an_absent_top_level_keeps_its_published_distance():
    _, at = refitted("asa", {"I": 5, "III": 100, "IV": 700})
    assert [at("I"), at("III"), at("IV")] == pytest.approx([0.005, 0.1, 0.7])
    assert log_odds_ratio(at("V"), at("IV")) == pytest.approx(4.081 - 2.388)


def test_an_absent_middle_level_stays_between_its_neighbours():
    _, at = refitted("urgency", {"elective": 50, "urgent": 80})
    assert log_odds_ratio(at("expedited"), 0.05) == pytest.approx(1.236 / 1.657 * log_odds_ratio(0.08, 0.05))


def test_an_absent_reference_moves_with_the_lowest_level():
    _, at = refitted("asa", {"III": 100, "IV": 120})
    assert [at("III"), at("IV")] == pytest.approx([0.1, 0.12])
    assert log_odds_ratio(at("III"), at("I")) == pytest.approx(1.411)


def test_levels_that_would_be_out_of_order_are_pooled():
    result, at = refitted("asa", {"I": 20, "III": 120, "IV": 80})
    assert [at("I"), at("III"), at("IV")] == pytest.approx([0.02, 0.1, 0.1])
    assert at("V") > at("IV")
    assert "recalibrate.order_kept" in [each.code for each in result.warnings]


@pytest.fixture(scope="module")
def theirs(gold_table):
    """Risks whose log odds are ``marker``, so that R's fit to it is the update."""
    return gold_table.with_columns(p=expit(gold_table["marker"].to_numpy()))


def test_a_column_of_risks_is_updated_and_saved_as_a_model_of_it(theirs, saved_risks):
    expected = LogisticRegression(C=np.inf, tol=1e-10).fit(theirs[["marker"]], theirs["died"])
    wanted = expected.predict_proba(theirs[["marker"]])[:, 1]
    per_cent = theirs.with_columns(pl.col("p") * 100)
    for table, option in ((theirs, "risk"), (per_cent, "risk_percent")):
        result = recalibrate(table, "died", **{option: "p"}, method="slope", resamples=10)
        assert saved_risks(result, table) == pytest.approx(wanted, abs=1e-6)
    found = risk(result.model, p="10-20")
    assert (found.risk_min, found.risk_max) == (
        risk(result.model, p=10).risk,
        risk(result.model, p="20%").risk,
    )


def test_arrays_and_classifiers_are_updated(theirs):
    classifier = LogisticRegression().fit(theirs[["marker"]], theirs["died"])
    values = classifier.predict_proba(theirs[["marker"]])[:, 1]
    by_array = recalibrate(theirs, "died", risk={"p": values}, method="slope", validation="none")
    by_classifier = recalibrate(theirs, "died", classifier, method="slope", validation="none")
    assert by_classifier.risk == pytest.approx(by_array.risk)
    assert risk(by_array.model, p=values[0]).risk == pytest.approx(by_array.risk[0])


def test_a_supplied_risk_can_be_extended(theirs, saved_risks):
    result = recalibrate(theirs, "died", risk="p", add="grade", validation="none")
    assert saved_risks(result, theirs) == pytest.approx(result.risk)


def test_risks_rounded_to_zero_are_put_halfway_to_the_next(theirs, saved_risks):
    table = theirs.with_columns(p=expit(theirs["marker"].to_numpy() - 4).round(2))
    halfway = table.with_columns(pl.col("p").clip(0.005))
    expected = recalibrate(halfway, "died", risk="p", method="slope", validation="none")
    real_zeros = {"p": {"values": {"0": "0"}}}  # the marker is so weak that they could be a code for unknown
    with warned("recalibrate.certain_risks"):
        result = recalibrate(table, "died", risk="p", method="slope", validation="none", mapping=real_zeros)
    assert result.risk == pytest.approx(expected.risk)
    assert saved_risks(result, table) == pytest.approx(result.risk)


def test_just_one_thing_is_updated(theirs):
    for options in ({}, {"model": "sort", "risk": "p"}):
        with refused("recalibrate.one_source"):
            recalibrate(theirs, "died", **options)
    with refused("recalibrate.no_coefficients"):
        recalibrate(theirs, "died", risk="p", method="refit")
    with refused("recalibrate.only_classes"):
        recalibrate(theirs, "died", risk="flag")


def test_copies_of_a_patient_add_no_evidence(theirs):
    once = theirs.with_row_index("id")
    options = {"risk": "p", "method": "slope", "validation": "none", "patient": "id", "duplicates": "keep"}
    two, five = (recalibrate(pl.concat([once] * copies), "died", **options) for copies in (2, 5))
    assert five.coefficients["slope"].low == pytest.approx(two.coefficients["slope"].low)
    assert five.tests[0].statistic == pytest.approx(two.tests[0].statistic)
