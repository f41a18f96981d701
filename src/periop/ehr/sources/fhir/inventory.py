"""Which records a set of files holds, and so which come twice and which are missing.

A file that is cut at the end of a line is sound JSON. Only a manifest, or a reference to what it lost, can tell.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from periop.ehr.sources.concepts import concept_in
from periop.ehr.sources.fhir.cells import concept_of
from periop.ehr.sources.fhir.context import Context
from periop.ehr.sources.fhir.revisions import instant_of
from periop.ehr.sources.fhir.shapes import (
    NO_CONCEPT,
    SHAPES,
    CodeableConcept,
    DiagnosticReport,
    DomainResource,
    Encounter,
    Event,
    FhirCondition,
    Observation,
    Reference,
    ReferredTo,
)
from periop.ehr.terminology.lab_tests import Assay
from periop.ehr.terminology.names import may_be_disease
from periop.ehr.terminology.translation import Translator
from periop.errors import TableError

_KINDS: dict[type, str] = {shape: kind for kind, shape in SHAPES.items()}
RECORDS = frozenset(kind for kind, shape in SHAPES.items() if not issubclass(shape, ReferredTo))
"""The types of resource that no other needs in order to be read."""
_OF_LABORATORY = frozenset({"lab", "laboratory", "ch", "hm", "bg"})


class ResourceName(Struct, frozen=True, gc=False, rename="camel"):
    """Its hash is the same for the copies and versions of a resource, and seldom for any others."""

    resource_type: str
    id: str = ""


def name_of(resource: DomainResource) -> ResourceName:
    return ResourceName(_KINDS[type(resource)], resource.id)


class Inventory:
    """``add`` every resource, and then ``close`` it. Only a hash of each record's id is kept."""

    def __init__(self, context: Context, translator: Translator) -> None:
        self._context = context
        self._assay = cache(lambda cell: translator.test(*concept_in(cell)))
        self._unlinked: dict[object, Observation] = {}
        self._hashes = array("q")
        self._counts: Counter[str] = Counter()
        self._promised: dict[str, tuple[Path, str, int]] = {}

    def add(self, names: Sequence[ResourceName]) -> None:
        self._counts.update([each.resource_type for each in names])
        self._hashes.extend([hash(each) for each in names if each.id and each.resource_type in RECORDS])

    def promise(self, path: Path, manifest: Any) -> None:
        """Note the files that a Bulk Data manifest lists. Any other JSON is passed over."""
        listed = (
            manifest.get("output") if isinstance(manifest, dict) and "transactionTime" in manifest else None
        )
        for at, file in enumerate(listed if isinstance(listed, list) else ()):
            if isinstance(file, dict) and isinstance(count := file.get("count"), int):
                self._promised[str(file.get("url", at))] = path, str(file.get("type")), count

    def close(self) -> set[int]:
        """Returns the hashes that came more than once."""
        for path, kind, _ in self._promised.values():
            promised = sum(count for _, each, count in self._promised.values() if each == kind)
            if kind in SHAPES and (found := self._counts[kind]) < promised:
                raise TableError(
                    "records.fewer_than_promised",
                    "{file} lists {promised:,} {kind} resources, and the files hold {found:,}.",
                    "Download them again, or if some were left out on purpose, remove the manifest.",
                    file=path,
                    kind=kind,
                    promised=promised,
                    found=found,
                )
        ids = np.asarray(self._hashes)
        ids.sort()
        return set(ids[1:][ids[1:] == ids[:-1]].tolist())

    def stand_ins(self, resources: Sequence[DomainResource]) -> Iterator[DomainResource]:
        """An unreadable record for each that is missing: a stay's diagnosis, or a report's or panel's result."""
        owners = [
            each
            for each in resources
            if (each.has_member if type(each) is Observation else type(each) in (Encounter, DiagnosticReport))
        ]
        for owner in owners:
            # A report of a single test may have its result only in words, or in a document.
            if (
                isinstance(owner, DiagnosticReport)
                and not (owner.result or owner.contained)
                and _is_of_laboratory(owner)
            ):
                loinc = tuple(each for each in owner.code.coding if "loinc" in each.system)
                lost_result = _lost_result(owner, CodeableConcept(loinc))
                if sample := self._sample(lost_result):
                    self._unlinked[sample] = lost_result
                elif loinc:
                    yield lost_result
        named = [
            (owner, each)
            for owner in owners
            for each in _named_by(owner)
            if each.reference[:1] not in ("", "#")
        ]
        names = [self._context.id_of(each) or "" for _, each in named]
        for kind in ("Condition", "Observation", "Procedure"):
            if named:
                ids, wanted = (
                    np.asarray(self._hashes),
                    np.array([hash(ResourceName(kind, name)) for name in names]),
                )
                at = np.flatnonzero(ids.searchsorted(wanted) == ids.searchsorted(wanted, "right")).tolist()
                named, names = [named[each] for each in at], [names[each] for each in at]
        for owner, lost in named:
            concept = CodeableConcept(text=lost.display) if lost.display else NO_CONCEPT
            if isinstance(owner, Event):
                yield _lost_result(owner, concept)
            elif "Procedure/" not in lost.reference:
                stay = Reference(f"Encounter/{owner.id}")
                yield FhirCondition(subject=owner.subject, encounter=stay, status=owner.status, code=concept)

    def last_stand_ins(self, standing: Iterable[DomainResource]) -> Iterable[Observation]:
        """For the reports of one test that link no result, and match none. Only they need the resources again."""
        for each in standing if self._unlinked else ():
            if type(each) is Observation and each.has_value:
                self._unlinked.pop(self._sample(each), None)
        return self._unlinked.values()

    def _sample(self, result: Observation) -> object:
        """The patient, test and time, if it is one of our tests."""
        if isinstance(assay := self._assay(concept_of(result.code)), Assay) and result.effective:
            with suppress(ValueError, OverflowError):
                return self._context.subject_of(result), assay.test.name, instant_of(result.effective)
        return None


def _lost_result(owner: Event, test: CodeableConcept) -> Observation:
    return Observation(
        subject=owner.subject,
        encounter=owner.encounter,
        status=owner.status,
        effective_date_time=owner.effective,
        issued=owner.issued,
        code=test,
        value=True,
    )


def _named_by(owner: DomainResource) -> Sequence[Reference]:
    if isinstance(owner, Encounter):
        reasons = (each for each in owner.reason_reference if "Condition/" in each.reference)
        return [each.condition for each in owner.diagnosis] + [
            each for each in reasons if not each.display or may_be_disease(each.display)
        ]
    assert isinstance(owner, DiagnosticReport | Observation)
    results = owner.has_member if isinstance(owner, Observation) else owner.result
    return results if _is_of_laboratory(owner) else ()


def _is_of_laboratory(owner: Event) -> bool:
    kinds = owner.category or ()
    codes = {code.lower() for each in (kinds if isinstance(kinds, tuple) else [kinds]) for code in each.codes}
    return not codes or not codes.isdisjoint(_OF_LABORATORY)
