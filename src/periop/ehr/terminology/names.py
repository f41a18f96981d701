"""What the everyday name of a test, a drug or a ward says. The lists are model-labelled."""

import re
from collections.abc import Callable

from periop.ehr.terminology.code_lists import compiled_words, words_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _any_of(text: str) -> Callable[[str], bool]:
    """Whether a name has any of these words."""
    words = tuple(text.split())
    return lambda name: compiled_words(words).search(words_of(name)) is not None


INTENSIVE_CARE = "*icu itu ccu intensive critical+care coronary+care"
may_be_intensive_care = _any_of(INTENSIVE_CARE)
is_other_specimen = _any_of(
    """urin* ur ua uri csf cerebrospinal fluid* fld fl drain* pleural peritoneal ascit* synovial pericardial stool*
    faec* fec* sweat saliva* dialys* amniotic semen sputum bile gastric aspirate marrow cord fetal foetal
    tissue hair stone calculus effluent vitreous dipstick clearance excretion"""
)
is_of_blood = _any_of("""blood serum plasma ser plas bld""")
_FILLERS = _words(
    """blood serum plasma ser plas pl se bld whole venous arterial capillary level levels lvl count cnt total tot
    result value test lab poc poct point care gas abg vbg istat random fasting measurement estimation
    concentration conc substance mass moles volume vol mcnc scnc ncnc ccnc serpl enzyme enzymatic activity
    fraction automated auto in of or by and the s p b mg dl g l mmol umol mol observable entity procedure
    ifcc dcct"""
)
# By the name in laboratory.csv. Each is a set of words, in any order.
_TESTS = {
    "haemoglobin": "haemoglobin|hemoglobin|hb|hgb",
    "haematocrit": "haematocrit|hematocrit|hct|pcv|packed cell",
    "white_cells": "wbc|wcc|white cell|white cells|leukocytes|leucocytes|leukocyte|leucocyte",
    "platelets": "platelets|platelet|plt|plts",
    "red_cell_width": "rdw|rdw cv|red cell distribution width|erythrocyte distribution width",
    "sodium": "sodium|na|sod",
    "potassium": "potassium|k|pot",
    "chloride": "chloride|cl",
    "bicarbonate": "bicarbonate|bicarb|hco|co|tco|carbon dioxide",
    "creatinine": "creatinine|creat|crea|cre|cr",
    "urea_nitrogen": "urea nitrogen|bun",
    "urea": "urea",
    "glucose": "glucose|gluc|glu",
    "calcium": "calcium|ca",
    "albumin": "albumin|alb",
    "bilirubin": "bilirubin|bili|tbil|tbili|t bili",
    "alt": "alt|sgpt|alt sgpt|alanine aminotransferase|alanine transaminase",
    "ast": "ast|sgot|ast sgot|aspartate aminotransferase|aspartate transaminase",
    "alkaline_phosphatase": "alkaline phosphatase|alk phos|alp|alkp",
    "inr": "inr|international normalised ratio|international normalized ratio",
    "aptt": "aptt|ptt|activated partial thromboplastin time|partial thromboplastin time",
    "lactate": "lactate|lactic acid",
    "hba1c": "hba c|a c|haemoglobin a c|hemoglobin a c|hgb a c|glycated haemoglobin|glycated hemoglobin",
    "crp": "crp|c reactive protein|hs crp",
    "nt_probnp": "nt probnp|nt pro bnp|ntprobnp|probnp",
}
is_other_test = _any_of(
    """troponin* mcv mch mchc mpv rbc red+cell+count red+blood+cell+count erythrocytes neutrophil* lymphocyte*
    monocyte* eosinophil* basophil* reticulocyte* magnesium phosphate phosphorus cholesterol triglyceride*
    hdl ldl tsh thyro* ferritin iron transferrin folate vitamin amylase lipase fibrinogen dimer esr ggt ldh
    dehydrogenase kinase urate uric globulin total+protein anion+gap base+excess ph osmolality psa cortisol
    culture antibod* antigen egfr ionised ionized conjugated direct heart+rate pulse respiratory+rate
    blood+pressure systolic diastolic temperature weight height bmi saturation pain smoking"""
)
_names_other_drug = _any_of(
    """*cillin *cycline *floxacin *thromycin cef* ceph* *penem *azole *vir *tidine *dipine *azepam *azolam
    *caine *curium *curonium *flurane *triptan *tropium *terol *gliptin *gliflozin *glutide *oxetine
    *triptyline *apine *peridol *peridone *osin *dronate *mab *tinib *platin paracetamol acetaminophen
    tylenol metformin gliclazide glipizide levothyroxine thyroxine salbutamol gabapentin pregabalin
    sertraline citalopram escitalopram senna lactulose docusate macrogol bisacodyl polyethylene+glycol
    propofol ketamine sugammadex neostigmine atropine naloxone amiodarone digoxin diltiazem verapamil
    hydralazine nitroglycerin trinitrate isosorbide allopurinol clindamycin teicoplanin linezolid
    trimethoprim nitrofurantoin amoxiclav tranexamic levetiracetam phenytoin zopiclone zolpidem melatonin
    trazodone mirtazapine finasteride montelukast cetirizine loratadine chlorphenamine diphenhydramine
    loperamide nicotine ferrous folic thiamine vitamin* multivitamin* colecalciferol cholecalciferol
    potassium+chloride magnesium oxygen vaccine chlorhexidine"""
)
# A drug may be dissolved in these, so they say what it is only if the name has nothing else.
_FLUIDS = _words(
    """ns sw lr d w tpn saline normal dextrose glucose sodium chloride nacl water sterile ringer ringers
    lactated hartmann hartmanns compound lactate s flush"""
)


def _telling_words(name: str) -> frozenset[str]:
    return frozenset(words_of(name).split()) - _FILLERS


_BY_WORDS = {_telling_words(name): test for test, names in _TESTS.items() for name in names.split("|")}


def blood_test_named(name: str) -> str | None:
    """The test, if that is all that the name says: "Serum creatinine level", but not "Creatinine clearance"."""
    # A number makes it another test, as in CA 125.
    if is_other_specimen(name) or re.search(r"\d\d|\b\d", name):
        return None
    # "CRP (C reactive protein)" says it twice.
    parts = {_BY_WORDS.get(words) for words in map(_telling_words, re.split(r"[()]", name)) if words}
    return _BY_WORDS.get(_telling_words(name)) or (parts.pop() if len(parts) == 1 else None)


def is_other_drug(name: str) -> bool:
    telling = set(words_of(name).split()) - _words("in for and iv infusion injection solution bag ml l")
    return _names_other_drug(name) or (bool(telling) and telling <= _FLUIDS)
