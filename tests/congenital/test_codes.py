import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from periop.congenital.coding.allocation import allocate, audit_rules
from periop.congenital.coding.codes import Codes
from periop.congenital.coding.procedure_types import parse_type


def codes(*cells):
    return Codes.read([pl.Series(cells, dtype=pl.String)])


@pytest.mark.parametrize(
    ("cell", "wanted"),
    [
        ("120803. Some label, part 2 (x/y);120101. 22q11 deletion", {"120803", "120101"}),
        ("120803;120803", {"120803"}),
        ("12.08.03. Label; 01.01.09", {"120803", "010109"}),
        ("120803, 120101|q50811\n120102_120103", {"120803", "120101", "Q50811", "120102", "120103"}),
        ("120803. A label that\nwraps", {"120803"}),
        ("10109", {"010109"}),
        ("10109.0", {"010109"}),
        ("120803; 60101", {"120803", "060101"}),
        ("120803. Made by 10109 people", {"120803"}),
        *((nothing, set()) for nothing in (None, "", "NA", "None", "0")),
    ],
)
def test_only_the_codes_of_a_cell_matter(cell, wanted):
    found = codes(cell)
    assert (set(found.records), found.unreadable[0]) == (wanted, False)


@pytest.mark.parametrize(
    "cell",
    [
        "VSD closure",
        "120803120101",
        "1.20803E+11",
        "120,803",
        "2003-08-12",
        "1208",
        "unknown",
        "#REF!",
        "Q21.0",
    ],
)
def test_what_is_not_a_code_is_marked_and_never_read_as_one(cell):
    found = codes(cell)
    assert (set(found.records), found.unreadable[0]) == (set(), True)


@pytest.mark.parametrize("rest", [";unknown", ". Label; pneumonia", ", ?", ",1208", "|#REF!"])
def test_an_entry_that_is_no_code_is_marked_beside_those_that_are(rest):
    found = codes(f"120803{rest}")
    assert (set(found.records), found.unreadable[0]) == ({"120803"}, True)


def test_na_is_a_blank_only_in_a_column_that_has_no_other():
    assert codes("NA", "120803").unreadable.tolist() == [False, False]
    assert codes("NA", None).unreadable.tolist() == [True, False]


def test_the_digest_depends_on_the_set_of_codes_alone():
    digest = codes("120803;120101", "120101. Label;120803;120803", "120803", None).digest()
    assert digest[0] == digest[1]
    assert digest.n_unique() == 3


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("1. bypass", 1),
        ("01", 1),
        ("2.0", 2),
        ("Non-Bypass", 2),
        ("11. electrophysiology – surgery", 11),
        ("10. hybrid", 7),
        ("10. electrophysiology - catheter", 10),
        ("9. unknown", 0),
        ("", 0),
        ("12", -1),
        ("1;2", -1),
        ("open", -1),
    ],
)
def test_procedure_types(text, wanted):
    assert parse_type(text) == wanted


def allocation(kind, procedures, diagnoses=""):
    found = allocate(np.array([kind]), codes(procedures), codes(diagnoses))
    return found.answers[found.codes[0]].name


@pytest.mark.parametrize(
    ("kind", "procedures", "diagnoses", "wanted"),
    [
        (1, "121000", "", "01:norwood"),
        (1, "120803;121000", "", "01:norwood"),
        (2, "121000", "", "99:unallocated"),
        (0, "121000", "", "99:unallocated"),
        (1, "122921;120801", "", "12:transposition_vsd"),
        (1, "120300", "", "30:mitral_valve_repair"),
        (1, "120300", "060600", "99:unallocated"),
        (1, "120803;999999", "", "51:vsd"),
        (2, "122420;120803", "", "99:unallocated"),
        (1, "999999", "", "00:no_qualifying_codes"),
        (1, "130501", "", "99:unallocated"),
        (3, "121000", "", None),
    ],
)
def test_allocation(kind, procedures, diagnoses, wanted):
    assert allocation(kind, procedures, diagnoses) == wanted


def one_rule_at_a_time(kind, procedures, has_avsd):
    table = audit_rules()
    seen = procedures & table.counted
    if not seen and not procedures & table.diagnostic:
        return "00:no_qualifying_codes"
    for rule in table.rules:
        if kind not in rule.types or not all(seen & needed for needed in rule.needs):
            continue
        if seen & rule.blocked_by:
            if rule.stop_if_blocked:
                return f"99:unallocated(SP{rule.step})"
            continue
        alone = rule.only_with is None or seen <= rule.only_with.union(*rule.needs)
        if alone and not (rule.not_with_avsd and has_avsd):
            return f"{rule.step}:{rule.name}"
    return "99:unallocated"


NEEDED = sorted({code for rule in audit_rules().rules for needed in rule.needs for code in needed})


@given(st.sampled_from([1, 1, 2, 7, 11]), st.frozensets(st.sampled_from(NEEDED), max_size=3), st.booleans())
def test_allocation_agrees_with_the_rules_taken_one_at_a_time(kind, procedures, has_avsd):
    found = allocation(kind, ";".join(procedures), "060600" * has_avsd)
    assert found == one_rule_at_a_time(kind, procedures, has_avsd)
