"""The default rule, against codes whose titles say what they are."""

import pytest

from periop.ehr.terminology.lookups import default_lookups


def is_operation(*record):
    return bool(default_lookups().operations.matching(*record))


@pytest.mark.parametrize(
    ("icd9", "icd10", "expected"),
    [
        pytest.param("78.55", "0QH736Z", True, id="femoral nail"),
        pytest.param("39.72", "03VG3DZ", True, id="coiling of an intracranial aneurysm"),
        pytest.param("39.79", "04LK3DZ", True, id="endovascular occlusion"),
        pytest.param("39.50", "047K3DZ", True, id="femoral angioplasty"),
        pytest.param("39.73", "02VW3DZ", True, id="thoracic stent graft"),
        pytest.param("35.97", "02UG3JZ", True, id="mitral clip"),
        pytest.param("37.34", "02583ZZ", True, id="cardiac ablation"),
        pytest.param("56.0", "0TC68ZZ", True, id="ureteroscopic stone removal"),
        pytest.param("14.74", "08B43ZZ", True, id="vitrectomy"),
        pytest.param("00.66", "027034Z", False, id="coronary stent"),
        pytest.param("38.93", "02HV33Z", False, id="central line"),
        pytest.param("86.07", "0JH60WZ", False, id="venous port"),
        pytest.param("44.44", "04L23DZ", False, id="embolisation for gastric bleeding"),
        pytest.param("33.24", "0BB38ZX", False, id="bronchial biopsy"),
    ],
)
def test_both_revisions_of_icd_agree(icd9, icd10, expected):
    assert (is_operation("icd9proc", icd9), is_operation("icd10pcs", icd10)) == (expected, expected)


@pytest.mark.parametrize(
    ("system", "code", "expected"),
    [
        pytest.param("cpt", "43775", True, id="sleeve gastrectomy"),
        pytest.param("cpt", "43280", True, id="laparoscopic fundoplication"),
        pytest.param("cpt", "52240", True, id="resection of bladder tumour"),
        pytest.param("cpt", "31360", True, id="laryngectomy"),
        pytest.param("cpt", "42415", True, id="parotidectomy"),
        pytest.param("cpt", "43239", False, id="gastroscopy"),
        pytest.param("cpt", "31500", False, id="intubation"),
        pytest.param("cpt", "38221", False, id="marrow biopsy"),
        pytest.param("opcs4", "X09.5", True, id="amputation below the knee"),
        pytest.param("opcs4", "R17.2", True, id="caesarean section"),
        pytest.param("opcs4", "R24.9", False, id="normal delivery"),
        pytest.param("opcs4", "G45.1", False, id="gastroscopy"),
        pytest.param("opcs4", "L91.2", False, id="central line"),
    ],
)
def test_other_systems(system, code, expected):
    assert is_operation(system, code) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Total replacement of hip", True),
        ("Total knee replacement", True),
        ("Ventriculoperitoneal shunt", True),
        ("Lung volume reduction surgery", True),
        ("Implantation of left ventricular assist device", True),
        ("Hartmann operation", True),
        ("Open reduction of fracture of femur", True),
        ("Hip replacement annual review", False),
        ("Surgery cancelled", False),
        ("Post-operative wound repair check", False),
        ("Phlebotomy", False),
        ("Episiotomy", False),
        ("Colostomy care", False),
        ("Major surgery care management", False),
        ("Replacement of intrauterine contraceptive device", False),
        ("Renal replacement therapy", False),
    ],
)
def test_snomed_names(name, expected):
    assert is_operation("snomed", "1", name) == expected


@pytest.mark.parametrize(
    ("system", "operations", "others"),
    [
        (
            "icd10pcs",
            "0CTPXZZ X2RF332 XRG0092 0DTF0ZZ 10D00Z1",
            "0DB68ZX 0W9G3ZZ 0DH63UZ 5A1955Z XW033E5 3E0G76Z",
        ),
        (
            "cpt",
            "66984 67108 64721 59120 59151 20955 11010 31600",
            "49180 50200 46600 49405 23350 62284 67028",
        ),
        (
            "opcs4",
            "O17.1 O29.1 H07.1 W40.1",
            "M17.2 M17.4 M17.8 M17.9 H30.3 H44.2 O16.1 V55.1 H20.1 M13.1 W90.3",
        ),
    ],
)
def test_needles_endoscopes_and_sites_are_not_operations(system, operations, others):
    assert [
        code for code in (operations + " " + others).split() if is_operation(system, code)
    ] == operations.split()


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("H07.1", "general"),
        ("W37.1", "orthopaedic"),
        ("K45.3", "cardiothoracic"),
        ("E54.3", "cardiothoracic"),
        ("L29.4", "vascular"),
        ("M61.1", "urological"),
        ("Q07.4", "gynaecological and obstetric"),
        ("A41.1", "neurological"),
        ("F34.1", "ear nose and throat"),
        ("M01.3", "transplant"),
    ],
)
def test_opcs_has_types_of_surgery(code, kind):
    assert default_lookups().operations.matching("opcs4", code)[0].name == kind
