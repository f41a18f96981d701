"""SNOMED CT through the RF2 maps and through Athena's vocabulary."""

import pickle
import uuid

import pytest
from checks import codes, refused, warned
from ehr.terminology.downloads import INTERNATIONAL, UK_ICD, UK_OPCS, member, write_athena, write_map

from periop.ehr.terminology.codings import UNREAD, Coding
from periop.ehr.terminology.lookups import default_lookups, load_lookups

FEMALE = "IFA 248152002 | Female (finding) |"


def snomed(code, display=""):
    return [Coding("http://snomed.info/sct", str(code), display)]


def plain(codings):
    return [f"{each.system} {each.code}" for each in codings]


@pytest.fixture
def mapped(tmp_path):
    def load(*members, uk=False):
        return load_lookups(snomed_maps=[write_map(tmp_path / "map.txt", members, uk=uk)])

    return load


def test_without_a_map_a_diagnosis_is_unread():
    assert default_lookups().translator.diagnosis(snomed(84114007, "Heart failure")) == UNREAD


def test_an_editions_address_is_snomed_ct(mapped):
    found = mapped(member(11, "I50.9")).translator.diagnosis(
        [Coding("http://snomed.info/sct/731000124108", "11")]
    )
    assert plain(found.codings) == ["icd10cm I50.9"]


def test_each_group_gives_a_code(mapped):
    read = mapped(member(11, "N08", group=2), member(11, "E11.22"), member(12, "S72.009?")).translator
    assert plain(read.diagnosis(snomed(11)).codings) == ["icd10cm E11.22", "icd10cm N08"]
    assert plain(read.diagnosis(snomed(12)).codings) == ["icd10cm S72.009"]


def test_what_depends_on_the_patient_is_possible_and_never_absent(mapped):
    read = mapped(
        member(11, "C50.919", rule=FEMALE),
        member(11, "D49.3", priority=2, rule="OTHERWISE TRUE"),
        member(11, "I50.9", priority=10),
        member(12, "C56.9", rule=FEMALE),
        member(12, "", priority=2, rule="OTHERWISE TRUE"),
        member(13, ""),
    ).translator
    found = read.diagnosis(snomed(11))
    assert (plain(found.codings), plain(found.possible)) == (["icd10cm D49.3"], ["icd10cm C50.919"])
    assert [read.diagnosis(snomed(code)) for code in (12, 13, 14, "x", "9" * 30)] == [UNREAD] * 5


def test_in_a_full_file_the_latest_version_of_a_row_stands(mapped):
    read = mapped(
        member(11, "I50.9", time=20240301),
        member(11, "I10", time=20200301),
        member(12, "I10", time=20200301),
        member(12, "I10", time=20240301, active=0),
    ).translator
    assert plain(read.diagnosis(snomed(11)).codings) == ["icd10cm I50.9"]
    assert read.diagnosis(snomed(12)) == UNREAD


def test_the_uk_file_holds_two_maps_whose_codes_collide(mapped):
    lookups = mapped(
        member(11, "C151", refset=UK_OPCS, rule=""),
        member(11, "C152", refset="1126441000000105", rule=""),
        member(12, "C151", refset=UK_ICD, rule=""),
        member(13, "Y752", refset=UK_OPCS, rule=""),
        member(13, "H071", refset=UK_OPCS, rule="", group=2),
        uk=True,
    )
    read = lookups.translator
    assert read.diagnosis(snomed(11)) == read.operation(snomed(12)) == UNREAD
    assert plain(read.operation(snomed(11)).codings) == ["opcs4 C151"]
    assert plain(read.diagnosis(snomed(12)).codings) == ["icd10 C151"]
    assert plain(read.operation(snomed(13, "Right hemicolectomy")).codings)[0] == "opcs4 H071"


def test_the_uk_default_is_the_highest_priority_of_the_first_block(mapped):
    uk = {"refset": UK_ICD, "rule": ""}
    lookups = mapped(
        member(11, "E112D", **uk),
        member(11, "E119", priority=2, **uk),
        member(11, "G35X", group=2, **uk),
        member(11, "N083A", block=2, priority=3, **uk),
        member(12, "#NC", **uk),
        uk=True,
    )
    found = lookups.translator.diagnosis(snomed(11))
    assert plain(found.codings) == ["icd10 E119", "icd10 G35"]
    assert plain(found.possible) == ["icd10 E112", "icd10 N083"]
    assert lookups.translator.diagnosis(snomed(12)) == UNREAD
    assert codes(lookups.notes) == ["snomed.maps", "snomed.uk_default"]
    assert lookups.notes[1].fields["concepts"] == 1


def test_a_releases_folder_is_read_by_its_snapshot(tmp_path):
    for kind, target in (("Snapshot", "I50.9"), ("Delta", "I10")):
        name = f"{kind}/Refset/Map/der2_iisssccRefset_ExtendedMap{kind}_INT_20240301.txt"
        write_map(tmp_path / name, [member(11, target, refset=INTERNATIONAL)])
    lookups = pickle.loads(pickle.dumps(load_lookups(snomed_maps=[tmp_path])))
    assert plain(lookups.translator.diagnosis(snomed(11)).codings) == ["icd10 I50.9"]
    assert lookups.fingerprint != default_lookups().fingerprint
    with refused("snomed.no_map"):
        load_lookups(snomed_maps=[tmp_path / "Delta"])


def test_a_file_that_is_no_map_is_refused(tmp_path, mapped):
    with refused("snomed.unknown_refset"):
        mapped(member(11, "I10", refset="6.011E+12"))
    with refused("download.unreadable"):
        load_lookups(snomed_maps=[tmp_path / "absent.txt"])
    (tmp_path / "concepts.txt").write_text("id\tactive\n1\t1\n")
    with refused("download.no_column"):
        load_lookups(snomed_maps=[tmp_path / "concepts.txt"])


CONCEPTS = [
    (316139, "Heart failure", "Condition", "SNOMED", "S", "84114007"),
    (501, '"Stiff" heart, 5" across', "Condition", "SNOMED", "S", "1001"),
    (502, "Retired name", "Condition", "SNOMED", "", "1002"),
    (503, "Sprain", "Condition", "SNOMED", "S", "1003"),
    (504, "Retired, with no heir", "Condition", "SNOMED", "", "1004"),
    (505, "Another vocabulary's", "Drug", "RxNorm", "S", "1001"),
]


def test_athena_gives_charlson_through_ancestors(tmp_path):
    maps_to = [(502, 501, ""), (504, 501, "D")]
    lookups = load_lookups(vocabulary=write_athena(tmp_path, CONCEPTS, [(316139, 501), (7, 503)], maps_to))

    def conditions(codings):
        found = lookups.translator.diagnosis(codings)
        names = [rule.name for each in found.codings for rule in lookups.charlson.matching(*each)]
        return names if found.understood else None

    for codings in (snomed(84114007), snomed(1001), snomed(1002), [Coding("omop", "501")]):
        assert conditions(codings) == ["heart_failure"]
    assert conditions(snomed(1003)) == []
    assert [conditions(each) for each in (snomed(1004), snomed(9), [Coding("omop", "0")])] == [None] * 3
    assert "omop" not in lookups.elixhauser.systems
    assert lookups.vocabulary.concepts(["501"]).rows() == [
        ("501", '"Stiff" heart, 5" across', "SNOMED", "1001")
    ]


def test_a_vocabulary_without_the_charlson_conditions_cannot_say_no(tmp_path):
    read = load_lookups(vocabulary=write_athena(tmp_path, CONCEPTS, [(7, 503)])).translator
    with warned("athena.no_ancestors"):
        assert read.diagnosis(snomed(1001)) == UNREAD
    (tmp_path / "CONCEPT_ANCESTOR.csv").unlink()
    assert load_lookups(vocabulary=tmp_path).translator.diagnosis(snomed(1001)) == UNREAD
    with refused("athena.no_concepts"):
        load_lookups(vocabulary=tmp_path / "absent")


@pytest.mark.parametrize(
    ("rest", "possible"),
    [
        ([member(11, "", group=2)], ["snomed 11"]),
        ([member(11, "I10", group=3)], ["snomed 11"]),
        ([member(11, "N08", group=2, rule=FEMALE)], ["icd10cm N08", "snomed 11"]),
        ([member(11, "N08", group=2, rule=FEMALE), member(11, "", group=2, priority=2)], ["icd10cm N08"]),
    ],
)
def test_a_group_that_is_empty_or_missing_may_mean_anything(mapped, rest, possible):
    found = mapped(member(11, "E11.22"), *rest).translator.diagnosis(snomed(11))
    assert (found.codings[0].code, plain(found.possible)) == ("E11.22", possible)


def test_a_map_that_is_cut_at_the_end_of_a_line_is_refused(mapped):
    names = sorted(str(uuid.uuid5(uuid.NAMESPACE_OID, str(each))) for each in range(1000))
    members = [(name, *member(concept, "I10")[1:]) for concept, name in enumerate(names)]
    assert plain(mapped(*members).translator.diagnosis(snomed(11)).codings) == ["icd10cm I10"]
    with refused("download.last_rows_missing"):
        mapped(*members[:950])


def test_ancestors_that_are_cut_at_the_end_of_a_line_rule_nothing_out(tmp_path):
    concepts = [(each, "A disease", "Condition", "SNOMED", "S", each) for each in (1, 2, 316139)]
    pairs = [(1, 1), (316139, 316139), (316139, 1), (2, 2), (316139, 2)]

    def read(ancestors):
        folder = write_athena(tmp_path, concepts, ancestors)
        return load_lookups(vocabulary=folder).translator.diagnosis(snomed(2))

    assert not read(pairs).possible
    with warned("athena.cut_short"):
        assert plain(read(pairs[:3]).possible) == ["snomed 2"]
