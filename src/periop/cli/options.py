"""The arguments and options that several commands have. Each means the same in all of them."""

from pathlib import Path
from typing import Annotated, Literal

from periop.cli.declaring import Option, argument, by_name, panel, switch

Table = Annotated[
    Path, argument("TABLE", "A CSV, TSV, Excel, Parquet, Stata or SPSS file, or - for standard input.")
]

# Patients, outcomes and risks

OUTCOME = Option("outcome", str, "COL", "The outcome: 0/1, yes/no, true/false or dead/alive.", required=True)
EVENT = Option("event", str, "VALUE", "The outcome's value for the event.")
EVENT_NAME = Option("event_name", str, "WORD", "What the outcome is, such as death or readmission.")
HORIZON = Option("horizon", int, "DAYS", "The days after an operation within which the outcome counts.")
WHERE = Option("where", list[str], "COL=VALUE", "Keep only these rows; also !=, <, <=, >, >=.")
DUPLICATES = Option(
    "duplicates",
    Literal["keep", "drop"],
    None,
    "What to do with rows that repeat others beyond chance.",
    default="they are refused",
)
AS_GIVEN = switch("as_given", "Accept input that would be refused as implausible.")
SKIP_UNKNOWN = switch("skip_unknown", "Leave out incomplete rows, even where that could change the result.")
DATE = Option("date", str, "COL", "The operation's date, or a day number.", required=True)
UNIT = Option("unit", str, "COL", "The hospital, team or surgeon.")
PATIENT = Option("patient", list[str], "COL", "What identifies a patient; a key may have several columns.")
BY = Option("by", list[str], "COL", "Compare the subgroups of a column.")

MODEL = Option("model", str, "M", "A published model's name or a model file, with :OUTCOME if need be.")
RISK = Option("risk", str, "COL", "A column of risks from 0 to 1.")
RISK_PERCENT = Option("risk_percent", str, "COL", "A column of risks in per cent.")
ASSUME_NORMAL = switch("assume_normal", "Take missing POSSUM blood results as normal, and note it.")
PROCEDURES = Option(
    "procedures",
    str,
    "FILE",
    "A list of operations, with their severity and specialty.",
    "These are filled in from each row's exact name or code. The word common is the built-in list.",
)
THRESHOLD = Option("threshold", list[float], "RISK", "A risk at or above which to act.")
GROUPS = Option("groups", int, "N", "The number of risk groups.")
SPECIFICITY = Option("specificity", float, "SHARE", "The specificity to aim for.")
LEVEL = Option("level", float, "SHARE", "The confidence level.", default=0.95)
SEED = Option("seed", int, "N", "The seed for whatever is drawn at random.", default=0)
WORKERS = Option("workers", int, "N", "How many workers share the work.", default="one for each core")
CLUSTER = Option(
    "cluster",
    str,
    "ADDRESS",
    "A Dask scheduler, such as tls://host:8786, to share out the work.",
    "Patients' rows go to it.",
)
TABLES = Option("tables", Path, "DIR", "A folder of code tables.")
SCORED_FILE = Option(
    "out",
    Path,
    "FILE",
    "Write the scored table, as .csv, .tsv, .xlsx or .parquet.",
    parse=lambda path: None if path == Path("-") else path,
)
COHORT_FILE = Option("out", Path, "COHORT.parquet", "Write the cohort, as .parquet, .csv or .xlsx.")

# Reading

ENCODING = Option("encoding", str, "NAME", "The encoding of text files, such as cp1250.")
DECIMAL = Option("decimal", Literal[".", ","], None, "The decimal mark, where 1,200 is unclear.")
DATE_ORDER = Option("date_order", Literal["dmy", "mdy"], None, "The order, where 01/02/2024 is unclear.")
IMPUTING = panel(
    "Missing answers",
    Option("impute", int, "N", "Impute missing answers N times, such as 20, and pool the results."),
    Option("auxiliary", list[str], "COL", "A column that helps to impute the others."),
    Option("iterations", int, "N", "How many rounds each imputation takes.", default=5),
    Option("imputation", str, "COL", "The column that numbers data sets imputed elsewhere, such as .imp."),
)
READING = panel(
    "Reading the table",
    Option("mapping", Path, "FILE.toml", "Each input's column, values and unit."),
    Option("columns", list[str], "INPUT=NAME", "An input's column.", parse=by_name("--column asa=NAME", str)),
    Option("sheet", str, "NAME", "A workbook's sheet, by name or number."),
    Option("header_row", int, "N", "The row that names the columns, from 1."),
    Option(
        "totals",
        Literal["keep", "drop"],
        None,
        "What to do with rows that may not be data: totals, examples, struck-through rows.",
    ),
    ENCODING,
    DECIMAL,
    DATE_ORDER,
)

# Monitoring

FOLLOW_UP_END = Option("follow_up_end", str, "DATE", "The day up to which deaths are known.")
PERIOD = [
    Option("start", str, "DATE", "The first day of the period."),
    Option("end", str, "DATE", "The last day of the period."),
]
CHARTS = panel(
    "Period and charts",
    *PERIOD,
    Option("limit", float, "H", "The CUSUM's limit, such as 4.5, in place of --run-length."),
    Option("run_length", float, "N", "Average operations between false alarms.", default=10_000),
    Option("recent", int, "DAYS", "The length of the recent window.", default=91),
    Option(
        "period",
        Literal["month", "quarter", "year"],
        "WORD",
        "The periods for O/E.",
        default="to suit the data",
    ),
)

# Fitting

MODEL_FILE = Option("out", Path, "MODEL.json", "Write the new model here.")
NAME = Option("name", str, "NAME", "The new model's name.", default="its file's")
LABEL = Option("label", str, "TEXT", 'The outcome in words, such as "Death within 30 days".')
PREDICTORS = Option("predictors", list[str], "COL", "A column that is known before the operation.")
CATEGORICAL = Option("categorical", list[str], "COL", "A column whose numbers are labels.")
CUTS = Option(
    "cuts",
    list[str],
    "COL=A,B",
    "Cut a number into bands, as in age=65,80.",
    parse=by_name("--cut age=65,80", lambda edges: list(map(float, edges.split(",")))),
)
COMPLETE_CASES = switch(
    "complete_cases", "Leave out rows that lack a predictor, instead of modelling the gap."
)
CODES = Option(
    "codes",
    list[str],
    "COL[=HOW]",
    "A predictor of codes that nest: by prefix (the default), icd9, or a file of groups.",
    parse=by_name("--code procedure=icd9", lambda how: how.strip() or "prefix", otherwise=""),
)
PAIRS = Option("pairs", int, "N", "The most pairwise terms that a GAM may have; 0 for none.", default=30)
MIN_RECORDS = Option("min_records", int, "N", "The rows that a level needs to stand alone.", default=100)
FOLDS = Option("folds", int, "N", "Folds of cross-validation.", default=5)
REPEATS = Option("repeats", int, "N", "Repeats of cross-validation.", default=2)
TEST_SHARE = Option("test_share", float, "SHARE", "The share of patients to test on.", default=0.3)
TEST_FROM = Option("test_from", str, "DATE", "Fit before this day, and test from it.")
INTERNAL_VALIDATION = panel(
    "Internal validation",
    Option(
        "validation",
        Literal["bootstrap", "cv", "temporal", "split", "none"],
        "WORD",
        "How to estimate performance on new patients.",
        default="bootstrap, or cv for a tree or GAM",
    ),
    Option(
        "resamples",
        int,
        "N",
        "Bootstrap samples.",
        default="1000; 200 for a tree or GAM; 50 to 200 for develop with imputation",
    ),
    FOLDS,
    REPEATS,
    TEST_SHARE,
    DATE.but("The latest patients are tested on.", required=False),
    TEST_FROM.but("It needs --date."),
    PATIENT.but("Each patient's rows are kept together."),
    Option("stratify", list[str], "COL", "Balance folds and splits by this; a date by its year."),
    LEVEL,
    SEED,
    WORKERS,
    CLUSTER,
)

# The platform

DATABASE = Option(
    "database",
    str,
    "URL",
    "An SQLite file, or postgresql://user@host/name.",
    required=True,
    settings={"envvar": "PERIOP_DATABASE"},
)
CONFIG = Option("config", Path, "FILE.toml", "How records are read, who may sign in, and the record system.")

# Output

JSON = switch("json", "Print JSON instead of the summary.")
OUTPUT = panel(
    "Output",
    JSON,
    Option("report", Path, "FILE", "Write the full report, as .html or .docx."),
    Option("save", Path, "DIR", "Save each figure (SVG, PNG) and table (CSV) here."),
)
SAVE_CASES = Option(
    "save_cases", Path, "FILE", "Write the cases behind each signal. It identifies patients.", panel="Output"
)
