"""What to call an outcome, a predictor and a table."""

import re

import numpy as np

from periop.cohort.load import Cohort
from periop.cohort.outcomes import outcome_meaning
from periop.cohort.predictions import Prediction
from periop.tables.columns.loaded import LoadedTable
from periop.vocabulary.parsing import as_text
from periop.vocabulary.shared import shared_input_called


def is_mortality(cohort: Cohort, outcome: str) -> bool:
    """Whether the column's name or a value speaks of death."""
    texts, codes = cohort.data.texts(outcome, cohort.outcome)
    events = (texts[code] for code in np.flatnonzero(np.bincount(codes)))
    speaks_of_death = re.search(
        r"mortal|death|died|dead|deceased", " ".join([outcome, *events]), re.IGNORECASE
    )
    return bool(speaks_of_death) and not re.search(r"morbid|complic|(\b|_)or(\b|_)", outcome, re.IGNORECASE)


def predictor_label(prediction: Prediction) -> str:
    """The name as it was typed, in capitals if the model's title or the input's label writes it so."""
    shared = shared_input_called(prediction.name)
    title = prediction.target.model.title if prediction.target else shared.label if shared else ""
    words = re.findall(r"[\w-]+", title)
    return prediction.name.upper() if prediction.name.upper() in words else prediction.name


def table_name(data: LoadedTable) -> str:
    return data.table.path.name if data.table.path else data.table.name.removeprefix("The ").capitalize()


def reversed_events(cohort: Cohort, outcome: str) -> tuple[str, ...]:
    """The cells such as 0 or "alive" that a mapping has made the event."""
    if not (cohort.data.entry(outcome).values or cohort.data.table.mapping.get("outcome")):
        return ()
    written = map(as_text, cohort.data.cells(outcome).filter(cohort.outcome).unique())
    return tuple(sorted(text for text in written if outcome_meaning(text) is False))
