import numpy as np
import polars as pl
from checks import refused
from hypothesis import given
from hypothesis import strategies as st

from periop.cohort.ledger import Exclusion, Ledger, combined, sift


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_each_row_is_counted_once_under_its_first_reason(rows):
    young, unsure, died = np.array(rows).T
    ledger = Ledger.of(len(rows), died).without_each({"young": young, "unsure": unsure})
    reasons = ["young" if a else "unsure" if b else None for a, b, _ in rows]
    assert ledger.used == reasons.count(None) == ledger.included.sum()
    assert ledger.counts == {reason: reasons.count(reason) for reason in set(reasons) - {None}}
    assert sum(each.events for each in ledger.exclusions) == died[young | unsure].sum()


def test_a_frame_is_sifted_alike_by_rules_or_by_reasons_and_in_batches():
    frame = pl.DataFrame({"row": [2, 3, 4, 5], "age": [5, 40, None, 9]})
    age = pl.col("age")
    kept, ledger = sift(frame, {"child": age < 18, "no age": age.is_null()}, "row")
    assert kept["row"].to_list() == [3]
    assert [(each.n, each.first_row) for each in ledger.exclusions] == [(2, 2), (1, 4)]
    reason = pl.when(age < 18).then(pl.lit("child")).when(age.is_null()).then(pl.lit("no age"))
    batches = [each for batch in frame.iter_slices(2) for each in sift(batch, reason)[1].exclusions]
    assert combined(batches) == ledger.exclusions == (Exclusion("child", 2), Exclusion("no age", 1))


def test_a_ledger_with_no_row_left_gives_its_reasons():
    with refused("cohort.no_rows", reasons={"young": 2}):
        Ledger.of(2).without(np.array([True, True]), "young").require_rows("a table")
