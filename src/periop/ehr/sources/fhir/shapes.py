"""The elements of FHIR R4 that are read, as types. A decoder checks their shape and skips all the others."""

from contextlib import suppress
from typing import Any, TypeVar, get_args

from msgspec import Struct, ValidationError, convert, field, to_builtins

from periop.ehr.sources.fhir.elements import Resource
from periop.vocabulary.spelling import name_key


class Element(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Frozen, so that what an element means can be remembered."""


class CodingElement(Element, frozen=True):
    system: str = ""
    code: str = ""
    display: str = ""


class CodeableConcept(Element, frozen=True):
    coding: tuple[CodingElement, ...] = ()
    text: str = ""

    @property
    def codes(self) -> list[str]:
        return [each.code for each in self.coding if each.code]

    @property
    def name(self) -> str:
        return next((each.display for each in self.coding if each.display), self.text)


Concepts = tuple[CodeableConcept, ...] | CodeableConcept | None
"""Whether an element repeats differs between FHIR's versions."""


class Identifier(Element, frozen=True):
    system: str = ""
    value: str = ""


class Reference(Element, frozen=True):
    reference: str = ""
    identifier: Identifier | None = None
    type: str = ""
    display: str = ""


class TimePeriod(Element, frozen=True):
    start: str | None = None
    end: str | None = None


class Extension(Element, frozen=True):
    url: str = ""
    extension: tuple["Extension", ...] = ()
    value_code: str | None = None
    value_boolean: bool | None = None
    value_date_time: str | None = None
    value_coding: CodingElement | None = None
    value_codeable_concept: CodeableConcept | None = None


class Meta(Element, frozen=True):
    version_id: str = ""
    last_updated: str | None = None
    security: tuple[CodingElement, ...] = ()
    tag: tuple[CodingElement, ...] = ()


NOBODY, NO_PERIOD, NO_CONCEPT, NO_META = Reference(), TimePeriod(), CodeableConcept(), Meta()


class DomainResource(Element, frozen=True, tag_field="resourceType", tag=True):
    """One that ``is_malformed`` lacks the elements that had the wrong shape."""

    id: str = ""
    meta: Meta = NO_META
    status: str = ""
    verification_status: CodeableConcept | None = None
    subject: Reference = NOBODY
    encounter: Reference = NOBODY
    contained: tuple[dict[str, Any], ...] = ()
    is_malformed: bool = False

    def as_json(self) -> Resource:
        written: Resource = to_builtins(self)
        return written


class ReferredTo(DomainResource, frozen=True):
    identifier: tuple[Identifier, ...] = ()


class Address(Element, frozen=True):
    use: str = ""
    postal_code: str = ""


class PatientLink(Element, frozen=True):
    other: Reference
    type: str


class Patient(ReferredTo, frozen=True):
    extension: tuple[Extension, ...] = ()
    gender: str | None = None
    birth_date: str | None = None
    deceased_boolean: bool | str | None = None
    deceased_date_time: str | None = None
    withheld_death: Any = field(name="_deceasedBoolean", default=None)
    withheld_date_of_death: Any = field(name="_deceasedDateTime", default=None)
    address: tuple[Address, ...] = ()
    link: tuple[PatientLink, ...] = ()


class Hospitalization(Element, frozen=True):
    extension: tuple[Extension, ...] = ()
    admit_source: Concepts = None
    discharge_disposition: Concepts = None
    destination: Reference = NOBODY


class EncounterDiagnosis(Element, frozen=True):
    condition: Reference = NOBODY
    extension: tuple[Extension, ...] = ()


class EncounterLocation(Element, frozen=True):
    location: Reference
    status: str = ""
    period: TimePeriod | None = None


class PastClass(Element, frozen=True):
    setting: CodingElement = field(name="class", default=CodingElement())
    period: TimePeriod = NO_PERIOD


class Encounter(ReferredTo, frozen=True):
    extension: tuple[Extension, ...] = ()
    setting: CodingElement | None = field(name="class", default=None)
    type: Concepts = None
    service_type: Concepts = None
    priority: CodeableConcept = NO_CONCEPT
    period: TimePeriod = NO_PERIOD
    hospitalization: Hospitalization | None = None
    diagnosis: tuple[EncounterDiagnosis, ...] = ()
    location: tuple[EncounterLocation, ...] = ()
    part_of: Reference | None = None
    reason_code: Concepts = None
    reason_reference: tuple[Reference, ...] = ()
    class_history: tuple[PastClass, ...] = ()


class Location(ReferredTo, frozen=True):
    type: Concepts = None
    name: str = ""
    alias: tuple[str, ...] = ()
    description: str = ""
    part_of: Reference = NOBODY


class Specimen(ReferredTo, frozen=True):
    type: CodeableConcept = NO_CONCEPT


class ServiceRequest(ReferredTo, frozen=True):
    code: CodeableConcept | None = None


class Ingredient(Element, frozen=True):
    item_codeable_concept: CodeableConcept = NO_CONCEPT
    item_reference: Reference | None = None


class Medication(ReferredTo, frozen=True):
    code: CodeableConcept = NO_CONCEPT
    ingredient: tuple[Ingredient, ...] = ()


class Performer(Element, frozen=True):
    actor: Reference = NOBODY


class Procedure(DomainResource, frozen=True):
    code: Concepts = None
    category: Concepts = None
    performed_date_time: str | None = None
    performed_string: str = ""
    performed_period: TimePeriod = NO_PERIOD
    based_on: tuple[Reference, ...] = ()
    performer: tuple[Performer, ...] = ()
    reason_code: Concepts = None
    complication: Concepts = None


class FhirCondition(DomainResource, frozen=True, tag="Condition"):
    extension: tuple[Extension, ...] = ()
    code: Concepts = None
    category: Concepts = None
    recorded_date: str | None = None
    onset_date_time: str | None = None
    onset_period: TimePeriod = NO_PERIOD
    modifier_extension: Any = None


class Event(DomainResource, frozen=True):
    category: Concepts = None
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: TimePeriod = NO_PERIOD
    issued: str | None = None

    @property
    def effective(self) -> str | None:
        return self.effective_date_time or self.effective_instant or self.effective_period.start


class MedicationAdministration(Event, frozen=True):
    medication_codeable_concept: CodeableConcept | None = None
    medication_reference: Reference = NOBODY
    authored_on: str | None = None


class MedicationStatement(MedicationAdministration, frozen=True):
    pass


class MedicationDispense(MedicationAdministration, frozen=True):
    when_prepared: str | None = None
    when_handed_over: str | None = None


class TimingRepeat(Element, frozen=True):
    bounds_period: TimePeriod = NO_PERIOD


class Timing(Element, frozen=True):
    event: tuple[str, ...] = ()
    repeat: TimingRepeat = TimingRepeat()


class Dosage(Element, frozen=True):
    timing: Timing = Timing()


class MedicationRequest(MedicationAdministration, frozen=True):
    intent: str = ""
    do_not_perform: bool = False
    dosage_instruction: tuple[Dosage, ...] = ()


class DiagnosticReport(Event, frozen=True):
    code: CodeableConcept = NO_CONCEPT
    result: tuple[Reference, ...] = ()


class ValueQuantity(Element, frozen=True):
    value: float | int | str | None = None
    code: str = ""
    unit: str = ""
    comparator: str = ""


class Observation(Event, frozen=True):
    code: Concepts = None
    identifier: Any = None
    specimen: Reference | None = None
    focus: tuple[Reference, ...] = ()
    has_member: tuple[Reference, ...] = ()
    value_quantity: ValueQuantity | None = None
    value_integer: Any = None
    value_string: Any = None
    value_codeable_concept: CodeableConcept | None = None
    data_absent_reason: CodeableConcept | None = None
    component: tuple[dict[str, Any], ...] = ()
    # Of the rest, all that matters is whether they are there.
    interpretation: Any = None
    note: Any = None
    value: Any = None
    value_attachment: Any = None
    value_boolean: Any = None
    value_coding: Any = None
    value_date_time: Any = None
    value_decimal: Any = None
    value_period: Any = None
    value_range: Any = None
    value_ratio: Any = None
    value_reference: Any = None
    value_sampled_data: Any = None
    value_time: Any = None

    @property
    def has_value(self) -> bool:
        return any(getattr(self, name) is not None for name in _VALUES)


_VALUES = [name for name in Observation.__struct_fields__ if name.startswith("value")]
AnyResource = (
    Patient
    | Encounter
    | Location
    | Specimen
    | ServiceRequest
    | Medication
    | Procedure
    | FhirCondition
    | Observation
    | MedicationAdministration
    | MedicationRequest
    | MedicationStatement
    | MedicationDispense
    | DiagnosticReport
)
SHAPES: dict[str, type[DomainResource]] = {
    shape.__struct_config__.tag: shape for shape in get_args(AnyResource)
}
TYPES_READ = (*SHAPES, "Appointment")
"""What a pull asks for and the platform keeps. An Appointment gives no row, but moves a booking."""
_BY_KEY = {name_key(kind): shape for kind, shape in SHAPES.items()}
Shape = TypeVar("Shape", bound=DomainResource)
_TEXTS = frozenset({"id", "code", "versionId", "postalCode", "reference", "valueCode", "display", "text"})


def shape_named(kind: str) -> type[DomainResource] | None:
    """Whatever the case and spacing of its resourceType, since a record must never be passed over."""
    return SHAPES.get(kind) or _BY_KEY.get(name_key(kind))


def shaped(written: Resource, shape: type[Shape]) -> Shape:
    """Nulls, numbers in place of text and one item in place of a list are forgiven. Anything else is left out."""
    with suppress(ValidationError):
        return convert(written, shape)
    sound = {}
    mended = _mended({name: value for name, value in written.items() if name != "resourceType"})
    for name, value in mended.items():
        for form in ([value], value):
            with suppress(ValidationError):
                convert({name: form}, shape, strict=False)
                sound[name] = form
    lacks_some = len(sound) < len(mended) or "isMalformed" in sound
    return convert(sound | {"isMalformed": lacks_some}, shape, strict=False)


def _mended(value: Any, name: str = "") -> Any:
    if name in ("subject", "encounter") and isinstance(value, str):
        return {"reference": value}
    if isinstance(value, dict):
        return {
            key: _mended(
                [each] if key == "coding" and isinstance(each, dict) else each,
                "id" if (name, key) == ("identifier", "value") else key,
            )
            for key, each in value.items()
            if each is not None
        }
    if isinstance(value, list | tuple):
        return [_mended(each, name) for each in value if each is not None]
    return str(value) if name in _TEXTS and type(value) is int else value
