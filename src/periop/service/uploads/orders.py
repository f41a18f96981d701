"""What passes between the page, the server and the process that opens a file.

The page sends an ``Order`` on one line, and then the file. The server puts a ``Brief`` on a line before that. The
answer is HTML as a line of JSON, and then the file to download, if there is one. The page keeps its file and sends it
again at each step, so the server has nothing to remember.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from periop.cohort.repeats.duplicates import Duplicates
from periop.errors import InputError
from periop.models.catalogue import Target, load_model, published_names
from periop.models.files import model_json
from periop.models.model import Model
from periop.scoring.procedures import COMMON
from periop.service.settings import Limits, Settings
from periop.service.uploads.catalogue import JOBS, RISK, JobName, Role
from periop.tables.columns.mapping import Entry
from periop.tables.formats.labelled import LABELLED_FORMATS
from periop.tables.formats.r_data import R_SUFFIXES
from periop.tables.options import DateOrder, TableOptions
from periop.tables.table import WORKBOOK_SUFFIXES
from periop.vocabulary.numbers import DecimalMark
from periop.vocabulary.spelling import value_key

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", *WORKBOOK_SUFFIXES, ".parquet", *LABELLED_FORMATS, *R_SUFFIXES)
MAKE_SMALLER = "Remove the columns that are not needed, save a CSV file as .xlsx, or split it by year."
REFUSED, FAILED = 20, 21
"""Exit statuses, after a message for the user and after one for the log."""

HAPPENED, DID_NOT_HAPPEN = "happened", "did not happen"
Product = Literal["main", "word", "cases", "charts", "model", "mapping"]


class Choice(Entry):
    """Where one thing is to be found: a column, one answer for everyone, two dates, or the list of operations."""

    listed: bool = False

    @property
    def source(self) -> dict[str, Any]:
        """The choice without its unit and values, as a menu offers it."""
        return self.model_dump(include={"column", "constant", "born", "on", "listed"}, exclude_defaults=True)

    def meaning_of(self, written: str) -> str | None:
        """What has been said of this value, in any of its spellings."""
        meanings = dict.fromkeys(self.missing, "unknown") | self.values
        return next(
            (meant for text, meant in meanings.items() if value_key(text) == value_key(written)), None
        )

    @property
    def details(self) -> dict[str, Any]:
        """All but its source: what the page must send back, whether or not it shows it."""
        return {key: value for key, value in self.entry.items() if key not in self.source}

    @property
    def entry(self) -> dict[str, Any]:
        """Its section of a mapping."""
        return self.model_dump(mode="json", exclude={"listed"}, exclude_defaults=True)


class Order(BaseModel):
    """``inputs`` go by the models' names for them, and ``roles`` by the job's: outcome, date and so on."""

    model_config = ConfigDict(extra="forbid")

    step: Literal["inspect", "run"]
    job: JobName
    file_name: str
    models: list[str]
    own_risks: bool = False
    """A column of the file's holds risks, beside any models or in their place."""
    inputs: dict[str, Choice] = {}
    roles: dict[str, Choice] = {}
    mapping: str = ""
    """The text of a mapping file, which settles whatever the user has not."""
    options: dict[str, Annotated[str, Field(max_length=1000)]] = {}
    product: Product = "main"
    as_workbook: bool | None = None
    sheet: str | None = None
    header_row: int | None = Field(None, ge=1, le=10_000)
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    totals: Literal["keep", "drop"] | None = None
    duplicates: Duplicates | None = None

    @property
    def reading(self) -> TableOptions:
        return TableOptions(
            sheet=self.sheet,
            header_row=self.header_row,
            decimal=self.decimal,
            date_order=self.date_order,
            totals=self.totals,
        )

    @property
    def asked_roles(self) -> tuple[Role, ...]:
        """The columns that this job needs, given where its risks come from."""
        job = JOBS[self.job]
        if not (self.models or self.own_risks):
            return job.roles_alone
        return (*job.roles, *[RISK] * self.own_risks)

    def check_sources(self) -> None:
        job, sources = JOBS[self.job], len(self.models) + self.own_risks
        if self.job == "score" and self.own_risks:
            raise InputError("upload.model_needed", "Scoring needs a model, and not a column of risks.")
        if not sources and not job.roles_alone:
            raise InputError("upload.model_needed", "Choose at least one of the models on this page.")
        if sources > 1 and not job.several_models:
            raise InputError("upload.one_model", "{job} takes one model. Choose just one.", job=job.label)

    def column_for(self, role: str) -> str | None:
        return self.roles.get(role, Choice()).column


class Brief(BaseModel):
    """The server's settings, as far as a job needs them. Local models go whole: their files may have changed."""

    outcomes: dict[str, tuple[str, str]]
    """The model and outcome behind each name on offer."""
    local_models: dict[str, str]
    procedures: str
    limits: Limits

    @classmethod
    def of(cls, settings: Settings) -> Self:
        path, published = settings.procedures.path, published_names()
        return cls(
            outcomes={each.name: (each.model.name, each.outcome.name) for each in settings.targets},
            local_models={
                name: model_json(model) for name, model in settings.models.items() if name not in published
            },
            procedures=str(path.absolute()) if path else COMMON,
            limits=settings.limits,
        )

    def targets(self, names: list[str]) -> list[Target]:
        if not set(names) <= set(self.outcomes):
            raise InputError("upload.model_needed", "Choose at least one of the models on this page.")
        wanted = {name: self.outcomes[name] for name in names}
        models = {
            name: Model.model_validate_json(self.local_models[name])
            if name in self.local_models
            else load_model(name)
            for name in {model for model, _ in wanted.values()}
        }
        return [
            Target(models[model], models[model].outcome(outcome), name)
            for name, (model, outcome) in wanted.items()
        ]
