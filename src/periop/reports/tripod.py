"""The TRIPOD+AI checklist, with where a report answers each item. The topics are in our own words."""

from collections.abc import Mapping, Sequence

from periop.reports.document import Block, Heading, Table, Text

_DEVELOPMENT_ONLY = {"9a", "12a", "12b", "12c", "15", "22", "27a", "27b"}
_EVALUATION_ONLY = {"12f", "12g", "20c", "24"}
_ITEMS = {
    "Title, abstract and introduction": {
        "1": "Title",
        "2": "Abstract",
        "3a": "Clinical context and rationale",
        "3b": "Target population, purpose and users",
        "3c": "Known health inequalities",
        "4": "Objectives",
    },
    "Methods": {
        "5a": "Sources of data",
        "5b": "Dates of the data",
        "6a": "Setting",
        "6b": "Eligibility",
        "6c": "Treatments",
        "7": "Preparation and checking of data",
        "8a": "Definition of the outcome",
        "8b": "Who assessed the outcome",
        "8c": "Blinding of the outcome",
        "9a": "Choice of candidate predictors",
        "9b": "Definitions of predictors",
        "9c": "Who assessed the predictors",
        "10": "Sample size",
        "11": "Missing data",
        "12a": "How the data were used and divided",
        "12b": "Handling of predictors",
        "12c": "Type of model, its building and internal validation",
        "12d": "Handling of differences between clusters",
        "12e": "Measures and plots of performance",
        "12f": "Updating of the model",
        "12g": "How predictions were calculated",
        "13": "Methods for class imbalance",
        "14": "Approaches to fairness",
        "15": "The model’s output, and thresholds",
        "16": "Differences between development and evaluation",
        "17": "Ethical approval",
    },
    "Open science and involvement": {
        "18a": "Funding",
        "18b": "Conflicts of interest",
        "18c": "Protocol",
        "18d": "Registration",
        "18e": "Sharing of data",
        "18f": "Sharing of code",
        "19": "Patient and public involvement",
    },
    "Results": {
        "20a": "Flow of participants",
        "20b": "Characteristics of participants, and missing data",
        "20c": "Comparison with the development data",
        "21": "Participants and events in each analysis",
        "22": "The full model",
        "23a": "Performance, with confidence intervals",
        "23b": "Differences in performance between clusters",
        "24": "Results of updating",
    },
    "Discussion": {
        "25": "Interpretation",
        "26": "Limitations",
        "27a": "Poor or missing inputs in use",
        "27b": "What users must do and know",
        "27c": "Next steps",
    },
}


def checklist(
    answered: Mapping[str, str], *, development: bool = False, evaluation: bool = False
) -> list[Block]:
    """``answered`` has the section of the report for each item that it speaks to."""
    left_out = (set() if development else _DEVELOPMENT_ONLY) | (set() if evaluation else _EVALUATION_ONLY)
    rows: list[Sequence[str] | str] = []
    for part, items in _ITEMS.items():
        rows += [
            part,
            *([item, topic, answered.get(item, "")] for item, topic in items.items() if item not in left_out),
        ]
    return [
        Heading("Reporting"),
        Text(
            "The table lists the items of TRIPOD+AI (Collins and others, BMJ 2024;385:e078378), and where this report "
            "speaks to each. That is not compliance: the blank items, and the full answers, are for the authors."
        ),
        Table("tripod", "TRIPOD+AI checklist.", ["Item", "Topic", "Section of this report"], rows, labels=3),
    ]
