"""What passes between the page, the server and the process that opens a file.

The page sends an ``Order`` on one line, and then the file. The server puts a ``Brief`` on a line before that. The
answer is HTML as a line of JSON, and then the file to download, if there is one. The page keeps its file and sends it
again at each step, so the server has nothing to remember.
"""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from periop.cohort.duplicates import Duplicates
from periop.errors import InputError
from periop.models.catalogue import Target, load_model, published_names
from periop.models.files import model_json
from periop.models.model import Model
from periop.scoring.procedures import COMMON
from periop.service.settings import Limits, Settings
from periop.tables.formats.labelled import LABELLED_FORMATS
from periop.tables.formats.r_data import R_SUFFIXES
from periop.tables.options import DateOrder, TableOptions
from periop.tables.table import WORKBOOK_SUFFIXES
from periop.vocabulary.numbers import DecimalMark

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", *WORKBOOK_SUFFIXES, ".parquet", *LABELLED_FORMATS, *R_SUFFIXES)
REFUSED, FAILED = 20, 21
"""Exit statuses, after a message for the user and after one for the log."""

HAPPENED, DID_NOT_HAPPEN = "happened", "did not happen"


class Choice(BaseModel):
    """Where one thing is to be found: a column, one answer for everyone, two dates, or the list of operations."""

    model_config = ConfigDict(extra="forbid")

    column: str | None = None
    constant: str | None = None
    born: str | None = None
    on: str | None = None
    listed: bool = False
    unit: str | None = None
    values: dict[str, str] = {}

    @property
    def source(self) -> dict[str, Any]:
        """The choice without its unit and values, as a menu offers it."""
        return self.model_dump(exclude={"unit", "values"}, exclude_defaults=True)

    @property
    def entry(self) -> dict[str, Any]:
        """Its section of a mapping."""
        return self.model_dump(exclude={"listed"}, exclude_defaults=True)


class Order(BaseModel):
    """``inputs`` go by the models' names for them, and ``roles`` by the job's: outcome, date and so on."""

    model_config = ConfigDict(extra="forbid")

    step: Literal["inspect", "run"]
    job: Literal["score", "validate", "monitor"]
    file_name: str
    models: list[str]
    inputs: dict[str, Choice] = {}
    roles: dict[str, Choice] = {}
    as_workbook: bool | None = None
    sheet: str | None = None
    header_row: int | None = Field(None, ge=1, le=10_000)
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    duplicates: Duplicates | None = None

    @property
    def reading(self) -> TableOptions:
        return TableOptions(
            sheet=self.sheet, header_row=self.header_row, decimal=self.decimal, date_order=self.date_order
        )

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
        if not names or not set(names) <= set(self.outcomes):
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
