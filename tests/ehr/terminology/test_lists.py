"""The shipped lists, on codes and spellings that hospitals send."""

import pytest
from checks import refused

from benchmarks.code_lists import figures
from periop.ehr.terminology.codings import IRRELEVANT, UNREAD, Coding
from periop.ehr.terminology.lookups import default_lookups, load_lookups

LOOKUPS = default_lookups()
READ = LOOKUPS.translator
LOINC, SNOMED, EPIC = (
    "http://loinc.org",
    "http://snomed.info/sct",
    "urn:oid:1.2.840.114350.1.13.5.2.7.2.768282",
)
UK = "https://fhir.hl7.org.uk/CodeSystem/UKCore-"
NUBC = "https://www.nubc.org/CodeSystem/PatDischargeStatus"


@pytest.mark.parametrize(
    ("code", "value", "unit", "test", "expected"),
    [
        ("1000731000000107", 274.04, "micromol/L", "creatinine", 3.1),
        ("1022431000000105", 79, "g/L", "haemoglobin", 7.9),
        ("1000821000000103", 21, "grams per litre", "albumin", 2.1),
        ("1022541000000102", 24, "x10⁹/L", "white_cells", 24),
        ("1000951000000103", 7.14, "mmol/L", "urea_nitrogen", 20),
        ("26464-8", 24, "Thousand/uL", "white_cells", 24),
        ("26464-8", 24_000, "cells/mcL", "white_cells", 24),
        ("6690-2", 24, "10*3{cells}/uL", "white_cells", 24),
        ("6690-2", 24, "x10E3/uL", "white_cells", 24),
        ("26515-7", 150, "K/mcL", "platelets", 150),
        ("777-3", 150, "thou/cu mm", "platelets", 150),
        ("20570-8", 0.42, "L/L", "haematocrit", 42),
        ("61151-7", 2.1, "gm/dL", "albumin", 2.1),
        ("34714-6", 1.8, "", "inr", 1.8),
        ("2000-8", 2.495, "mmol/L", "calcium", 10),
        ("14631-6", 34.2, "µmol/L", "bilirubin", 2),
        ("1742-6", 40, "[IU]/L", "alt", 40),
        ("1742-6", 40, "Units/L", "alt", 40),
        # The NGSP's table: 48 mmol/mol is 6.5%, and 86 is 10.0%.
        ("59261-8", 48, "mmol/mol", "hba1c", 6.5),
        ("999791000000106", 86, "mmol/mol{Hb}", "hba1c", 10),
    ],
)
def test_a_result_comes_to_the_standard_unit(code, value, unit, test, expected):
    assay = READ.test([Coding(EPIC, "1", "Local"), Coding(LOINC if "-" in code else SNOMED, code)])
    assert assay.test.name == test
    assert READ.conversion(assay, unit).of(value) == pytest.approx(expected, rel=0.008)


def test_an_unknown_unit_is_not_guessed():
    creatinine = READ.test([Coding("", "creatinine")])
    assert [READ.conversion(creatinine, unit) for unit in ("", "mg/g{creat}", "mg/24h", "mol/L")] == [
        None
    ] * 4


@pytest.mark.parametrize(
    ("codings", "expected"),
    [
        ([Coding(LOINC, "2161-8", "Creatinine"), Coding(EPIC, "creatinine")], IRRELEVANT),
        ([Coding("", "2161-8")], IRRELEVANT),
        ([Coding(SNOMED, "1003271000000106", "Urine creatinine level")], IRRELEVANT),
        ([Coding(LOINC, "1994-3", "Calcium.ionized [Moles/volume] in Blood")], IRRELEVANT),
        ([Coding("", "Troponin T")], IRRELEVANT),
        ([Coding(EPIC, "sodium", "Sodium, urine")], None),
        ([Coding(EPIC, "1526296", "Creatinine")], None),
        ([Coding("", "12-3")], None),
        ([Coding("omop", "0")], None),
        ([Coding(SNOMED, "1000671000000100", "Serum chloride level")], None),
    ],
)
def test_another_test_is_irrelevant_and_one_that_may_be_ours_is_unread(codings, expected):
    assert READ.test(codings) == expected


def test_a_vital_sign_with_a_local_code_casts_no_doubt():
    category = Coding(
        "http://terminology.hl7.org/CodeSystem/observation-category", "vital-signs", "Vital Signs"
    )
    assert READ.test([Coding(EPIC, "8")], [category]) == IRRELEVANT


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("Co-codamol 30mg/500mg tablets", "opioid"),
        ("Diamorphine 5mg powder for solution for injection", "opioid"),
        ("Dihydrocodeine 30mg", "opioid"),
        ("Buprenorphine 5micrograms/hour transdermal patches", "opioid"),
        ("ORAMORPH", "opioid"),
        ("Co-amilofruse 5/40", "diuretic"),
        ("Co-tenidone 50/12.5", "beta_blocker diuretic"),
        ("Sacubitril 24mg / Valsartan 26mg", "ace_inhibitor_or_arb"),
        ("Clexane 40mg", "anticoagulant"),
        ("NovoRapid FlexPen", "insulin"),
        ("Apomorphine 10mg", ""),
        ("Paracetamol until April", ""),
        ("Gentamicin 0.3% ear drops", ""),
        ("Levobupivacaine with adrenaline", ""),
        ("Nystatin", ""),
    ],
)
def test_drugs_by_name(name, classes):
    (coding,) = READ.drug([Coding("https://dmd.nhs.uk", "1", name)]).codings
    assert [rule.name for rule in LOOKUPS.drugs.matching(*coding)] == classes.split()


def test_a_drug_that_cannot_be_told_is_unread():
    assert READ.drug([Coding("http://www.nlm.nih.gov/research/umls/rxnorm", "7052")]) == UNREAD
    assert READ.drug([Coding(EPIC, "77", "MORPH INJ 10")]) == UNREAD
    assert READ.drug([Coding(EPIC, "77", "MORPH IN SALINE")]) == UNREAD
    assert READ.drug([Coding("", "", "D5 1/2NS")]).understood
    assert READ.drug([Coding(EPIC, "78", "PARACETAMOL 1 G")]).understood


@pytest.mark.parametrize(
    ("field", "system", "code", "expected"),
    [
        ("discharge", NUBC, "20", "dead"),
        ("discharge", NUBC, "01", "alive"),
        ("discharge", NUBC, "21", "alive"),
        ("discharge", UK + "DischargeDestinationEngland", "79", "dead"),
        ("discharge", UK + "DischargeDestinationEngland", "99", None),
        ("discharge", UK + "DischargeMethodEngland", "4", "dead"),
        ("discharge", EPIC, "20", None),
        ("admission_urgency", UK + "AdmissionMethodEngland", "13", "elective"),
        ("admission_urgency", UK + "AdmissionMethodEngland", "2A", "emergency"),
        ("admission_urgency", EPIC, "13", None),
        ("encounter_class", "http://terminology.hl7.org/CodeSystem/v3-ActCode", "IMP", "inpatient"),
        ("encounter_class", EPIC, "4", None),
        *(("care", "omop", concept, "icu") for concept in ("4305366", "4149943", "763903", "40481392")),
        ("care", "http://terminology.hl7.org/CodeSystem/v3-RoleCode", "CCU", "icu"),
        ("care", "http://terminology.hl7.org/CodeSystem/v3-RoleCode", "HOSP", IRRELEVANT),
        ("care", EPIC, "12", None),
    ],
)
def test_a_number_means_something_only_in_its_own_system(field, system, code, expected):
    assert READ.meaning(field, [Coding(system, code)]) == expected


@pytest.mark.parametrize(
    ("written", "system", "code"),
    [
        ("http://fhir.hl7.org.uk/CodeSystem/OPCS-4", "opcs4", "H071"),
        ("urn:oid:2.16.840.1.113883.6.12", "cpt", "44160"),
        ("urn:oid:2.16.840.1.113883.6.4", "icd10pcs", "0DTF0ZZ"),
    ],
)
def test_systems_by_any_of_their_names(written, system, code):
    assert READ.operation([Coding(EPIC, "9"), Coding(written, code)]).codings == (Coding(system, code),)


@pytest.mark.parametrize(
    ("kind", "system", "code", "names"),
    [
        ("complications", "icd10cm", "B37.7", "sepsis"),
        ("complications", "icd10cm", "A32.7", "sepsis"),
        ("complications", "icd10", "R57.2", "sepsis"),
        ("complications", "icd10", "T81.4", "wound_complication"),
        ("complications", "icd10", "I26.9", "venous_thromboembolism"),
        ("complications", "icd10", "I21.4", "cardiovascular_complication"),
        ("complications", "icd10", "F05.9", "neurological_complication"),
        ("kidney", "icd10", "N18.5", "chronic end_stage"),
        ("kidney", "icd10cm", "N18.5", "chronic"),
        ("charlson", "omop", "316139", "heart_failure"),
        ("charlson", "omop", "3161390", ""),
    ],
)
def test_diagnoses(kind, system, code, names):
    assert [rule.name for rule in getattr(LOOKUPS, kind).matching(system, code)] == names.split()


def test_a_hospitals_own_lists_replace_ours(tmp_path):
    """These have no column for an offset, and say nothing of code systems or discharges."""
    (tmp_path / "values.csv").write_text(
        "field,meaning,written\ncare,icu,W7\n"
        + "".join(f"diagnosis_system,{name},\n" for name in ("icd9cm", "icd10cm", "icd10"))
        + "".join(
            f"procedure_system,{name},\n"
            for name in ("icd9proc", "icd10pcs", "opcs4", "cpt", "snomed", "local")
        )
        + "drug_system,atc,\n"
    )
    (tmp_path / "laboratory.csv").write_text(
        "name,codes,units,factor,low,high\nsodium,NA1 2951-2,mmol/L,1,95,200\n"
    )
    read = load_lookups(tmp_path).translator
    assert [read.meaning("care", [Coding(EPIC, code)]) for code in ("W7", "CCU")] == ["icu", None]
    assert read.meaning("discharge", [Coding(NUBC, "20")]) == "dead"
    assert read.test([Coding(EPIC, "NA1")]).test.name == "sodium"
    assert read.test([Coding(LOINC, "2160-0")]) == IRRELEVANT


def test_a_faulty_list_is_refused_with_its_cause(tmp_path):
    (tmp_path / "kidney.csv").write_text("name,systems,codes\nchronic,icd10,N19-N18\n")
    with refused("lists.bad_range"):
        load_lookups(tmp_path)


def test_the_lists_keep_their_agreement_with_the_references(public_data):
    floors = {
        "ICD-10-PCS: major codes counted, by use": 0.92,
        "OPCS-4: major codes counted, by use": 0.98,
        "OPCS-4: type of surgery agrees, by use": 0.98,
        "Words: names of major operations counted": 0.83,
    }
    found = {name: share for name, (share, _) in figures(public_data).items()}
    assert len(found) == 12
    assert {name: share for name, share in found.items() if share < floors.get(name, 0.99)} == {}
