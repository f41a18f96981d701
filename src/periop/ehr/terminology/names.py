"""What the everyday name of a test, a drug or a ward says. The lists are model-labelled."""

import re
from collections.abc import Callable, Iterable

from periop.ehr.terminology.code_lists import word_finder, words_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _any_of(text: str) -> Callable[[str], bool]:
    """Whether a name has any of these words."""
    words = tuple(text.split())
    return lambda name: word_finder(words)(words_of(name))


INTENSIVE_CARE = "*icu itu ccu intensive crit*+care coronary+care"
may_be_intensive_care = _any_of(INTENSIVE_CARE)
may_be_ventilation = re.compile(
    r"(?i)\b(?:(?:mechanical|artificial|mandatory|(?<!non.)invasive)\W+ventilation|artificial\W+respiration|ventilator)\b"
).search
says_dead = re.compile(r"(?i)[\W\d]*(?:patient\W+)?(?:expired|died|deceased|dead|morgue|mortuary)\b").match
may_be_disease = _any_of(
    """disorder disease failure chf infarct* mi stroke cva tia ischaem* ischem* arrhythmia fibrillation stenosis
    aneurysm hypertensi* embol* thromb* dementia alzheimer* *plegia epilep* copd asthma emphysema bronchitis
    rheumat* lupus ulcer cirrhosis hepatitis varices diabet* ckd esrd dialysis transplant* cancer *carcinoma
    *sarcoma malignan* metasta* tumo* neoplasm lymphoma leuk*mia myeloma melanoma hiv aids an*emia obes*
    hypothyroid* depressi* psychosis schizo* alcohol*"""
)
_OTHER_SPECIMENS = """urin* csf cerebrospinal fluid* drain* pleural peritoneal ascit* synovial pericardial stool*
    faec* fec* sweat saliva* dialysate amniotic semen sputum effluent vitreous"""
is_surely_other_specimen = _any_of(_OTHER_SPECIMENS)
is_other_specimen = _any_of(
    f"""{_OTHER_SPECIMENS} ur ua uri fld fl dialys* bile gastric aspirate marrow cord fetal foetal tissue hair stone
    calculus dipstick clearance excretion"""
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
    name = name.partition(" by ")[0]  # LOINC's method
    # "CRP (C reactive protein)" says it twice.
    parts = {_BY_WORDS.get(words) for words in map(_telling_words, re.split(r"[()]", name)) if words}
    return _BY_WORDS.get(_telling_words(name)) or (parts.pop() if len(parts) == 1 else None)


def is_other_drug(name: str) -> bool:
    return _names_other_drug(name) or is_fluid(name)


def is_fluid(name: str) -> bool:
    telling = set(words_of(name).split()) - _words("in for and iv infusion injection solution bag ml l")
    return bool(telling) and telling <= _FLUIDS


hides_drug = _any_of(
    """non+formulary nonformulary nf misc miscellaneous unlisted unspecified unknown other investigational
    study+drug trial+drug own+med* home+med* free+text see+comment* see+note* pca pcea epidural mso"""
)
# drugs.csv knows these only by their endings, which an abbreviation leaves off.
_BY_ENDING = _words(
    """oxycodone hydrocodone remifentanil alfentanil sufentanil dihydrocodeine metoprolol atenolol bisoprolol
    propranolol lisinopril ramipril enalapril losartan valsartan candesartan heparin enoxaparin dalteparin
    tinzaparin apixaban rivaroxaban ondansetron atorvastatin simvastatin rosuvastatin celecoxib
    hydrochlorothiazide bendroflumethiazide"""
)
_SHORTEST_STEM, _SHORTEST_MISSPELT = 4, 7


class NearNames:
    """Names that are cut short, or wrong by one letter: "MORPH SULF", "morfhine"."""

    def __init__(self, listed: Iterable[str]) -> None:
        self._whole = {word for word in listed if word.isalpha()} | _BY_ENDING
        self._stems = {word[:end] for word in self._whole for end in range(_SHORTEST_STEM, len(word))}
        self._stems -= _words("chlor chloro")  # of any chloride
        self._slips = {slip for word in self._whole for slip in _slips(word)}

    def are_in(self, name: str) -> bool:
        words = set(words_of(name).split()) - self._whole
        return any(word in self._stems or not self._slips.isdisjoint(_slips(word)) for word in words)


def _slips(word: str) -> list[str]:
    """Two words that differ by one letter have one of these in common."""
    if len(word) < _SHORTEST_MISSPELT:
        return []
    return [word[:at] + word[at + 1 :] for at in range(1, len(word) + 1)]
