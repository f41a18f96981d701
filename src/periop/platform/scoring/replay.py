"""Playing made-up patients through the store, each at their own time."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from periop.platform.db.access import Caller
from periop.platform.fhir.bundles import read_bundle
from periop.platform.fhir.ingestion import ingest
from periop.platform.fhir.loading import collection
from periop.platform.scoring.rescoring import Rescorer
from periop.synthetic.hospital.feed import Journey

FEED = Caller("synthetic feed")


def replay(rescorer: Rescorer, journeys: Sequence[Journey], at: Mapping[str, datetime]) -> None:
    """Post what was on record for each patient at their time in ``at``, and score them as of then."""
    resources = [resource for each in journeys for resource in each.as_at(at[each.patient_id])]
    receipt = ingest(rescorer.database, read_bundle(collection(resources)), FEED)
    rescorer.rescore(receipt.patients, at)
