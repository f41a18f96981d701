"""What a server offers, to whom, and within what limits."""

import ipaddress
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from periop.errors import InputError, did_you_mean, listed
from periop.messages import Setting
from periop.models.catalogue import ModelSource, Target, choose_all, load_model, published_names
from periop.models.model import Model
from periop.scoring.procedures import COMMON, Procedures, load_procedures
from periop.service.calculator.units import starting_units
from periop.service.performance import LocalPerformance, read_performance
from periop.tables.writing.files import FilePath

MARKS = (0.05, 0.10)
MOST_MARKS = 4
MEGABYTE = 2**20

_SAME_QUESTIONS_AS_SORT = ("sort", "srs", "sort-morbidity")
_FIRST_ON_OFFER = ("sort", "sort-judgement", "srs", "sort-morbidity", "nela")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


@dataclass(frozen=True)
class Limits:
    """What is refused as too large."""

    body_bytes: int = MEGABYTE
    batch_bytes: int = 8 * MEGABYTE
    batch_patients: int = 10_000
    upload_bytes: int = 50 * MEGABYTE
    upload_unpacked_bytes: int = 500 * MEGABYTE
    upload_rows: int = 1_000_000
    upload_memory_bytes: int = 4096 * MEGABYTE
    upload_seconds: float = 300
    uploads_at_once: int = 2


@dataclass(frozen=True)
class Settings:
    """``chosen`` names the models that the calculator starts with, and ``lead`` the one whose risk it shows.

    ``units`` go by input name. ``marks`` are probabilities.
    """

    targets: tuple[Target, ...]
    chosen: frozenset[str]
    procedures: Procedures
    marks: tuple[float, ...] = MARKS
    performance: Mapping[str, LocalPerformance] = field(default_factory=dict)
    host: str = "127.0.0.1"
    public: bool = False
    other_host_names: tuple[str, ...] = ()
    limits: Limits = Limits()
    has_platform: bool = False
    lead: str = ""
    units: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.marks) > MOST_MARKS or not all(0 < mark < 1 for mark in self.marks):
            raise InputError(
                "serve.bad_marks",
                "Give up to {most_marks} marks, each a risk between 0 and 1, as in {example} for 5%.",
                most_marks=MOST_MARKS,
                example=Setting("mark", 0.05),
                field="mark",
            )
        if not self.public and not _is_loopback(self.host):
            raise InputError(
                "serve.not_public",
                '"{host}" can be reached from other computers, and the calculator asks for no password.',
                "If anyone who can reach it may use it, add {public_option}.",
                host=self.host,
                public_option=Setting("public", True),
                field="host",
            )
        for name in self.other_host_names:
            if not name or "*" in name or "/" in name or (":" in name and not _is_address(name)):
                raise InputError(
                    "serve.bad_host",
                    '{allow_host_option} takes one name, such as risk.example.org, with no port or *, not "{name}".',
                    name=name,
                    allow_host_option=Setting("allow_host"),
                    field="allow_host",
                )

    @classmethod
    def load(
        cls,
        models: Sequence[ModelSource] = (),
        *,
        lead: ModelSource | None = None,
        units: Sequence[str] = (),
        marks: Sequence[float] = MARKS,
        validations: Sequence[FilePath] = (),
        procedures: FilePath = COMMON,
        host: str = "127.0.0.1",
        public: bool = False,
        other_host_names: Sequence[str] = (),
    ) -> Self:
        """Read every file that the server needs. With no ``models``, it offers all the published ones.

        The ``lead`` is the first model unless it is named. One that is not yet on offer is added.
        """
        sources = models or list(dict.fromkeys([*_FIRST_ON_OFFER, *published_names()]))
        offered = [target for source in sources for target in choose_all(source)]
        leading = [each for each in offered if each.model.name == lead] or choose_all(
            lead or offered[0].model
        )
        is_offered = any(each.model == leading[0].model for each in offered)
        targets = _without_repeats(offered if is_offered else [*leading, *offered])
        return cls(
            targets,
            frozenset([each.model.name for each in targets] if models else _beside(leading[0].model)),
            load_procedures(procedures),
            tuple(sorted(set(marks))),
            read_performance(validations, targets),
            host,
            public,
            tuple(other_host_names),
            lead=leading[0].model.name,
            units=starting_units((each.model for each in targets), units),
        )

    @cached_property
    def models(self) -> dict[str, Model]:
        return {target.model.name: target.model for target in self.targets}

    @cached_property
    def _by_name(self) -> dict[str, Target]:
        named = {
            f"{name}:{outcome.name}": Target(model, outcome, f"{name}:{outcome.name}")
            for name, model in self.models.items()
            for outcome in model.reported
        }
        named |= {name: choose_all(model)[0] for name, model in self.models.items() if not model.panel}
        return named

    def target(self, name: str) -> Target:
        """An outcome of a model that is on offer. A request's text is never taken for the path of a file."""
        if target := self._by_name.get(name):
            return target
        model = self.models.get(name.partition(":")[0])
        if model is None:
            hint = did_you_mean(name[:100], self.models)
            raise InputError(
                "model.not_found",
                "There is no such model.{hint} The models are: {models}.",
                hint=hint,
                models=listed(self.models),
                field="model",
            )
        names = listed(f"{model.name}:{outcome.name}" for outcome in model.reported)
        raise InputError(
            "model.outcome_needed", "Name one of this model's outcomes: {names}.", names=names, field="model"
        )

    @property
    def host_names(self) -> list[str]:
        """What a request's Host header may be. A page elsewhere that points its own name here is thus refused."""
        own = [socket.gethostname()] if self.public else []
        return [*_LOOPBACK_NAMES, *map(in_url, (self.host, *own, *self.other_host_names))]


def _beside(lead: Model) -> list[str]:
    """The lead, and the usual models that ask nothing more than it does."""
    asked = lead.terms_on.keys()
    return [
        lead.name,
        *(name for name in _SAME_QUESTIONS_AS_SORT if load_model(name).terms_on.keys() <= asked),
    ]


def in_url(host: str) -> str:
    """An IPv6 address goes in brackets."""
    return f"[{host}]" if ":" in host else host


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback if _is_address(host) else host.casefold() == "localhost"


def _without_repeats(targets: Sequence[Target]) -> tuple[Target, ...]:
    models: dict[str, Model] = {}
    kept: dict[tuple[str, str], Target] = {}
    for target in targets:
        if models.setdefault(target.model.name, target.model) != target.model:
            raise InputError(
                "model.name_taken",
                'Two different models are called "{model}".',
                model=target.model.name,
                field="model",
            )
        kept.setdefault((target.model.name, target.outcome.name), target)
    return tuple(kept.values())
