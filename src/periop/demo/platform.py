"""The demo's live platform: a few of the trust's patients booked for next week, and scored by its store."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from periop.demo.story import PATIENT, Story
from periop.models.model import Model
from periop.platform.db.database import Database
from periop.platform.db.models import add_model, promote
from periop.platform.db.operations import BookedOperation, worklist
from periop.platform.scoring.replay import FEED, replay
from periop.platform.scoring.rescoring import Rescorer
from periop.platform.scoring.rules import RecordOptions, RecordRules, adopt
from periop.reports import formats
from periop.reports.document import Table
from periop.reports.index import Card
from periop.synthetic.hospital import Hospital
from periop.synthetic.hospital.feed import journeys, moved
from periop.synthetic.hospital.hospital import HOSPITAL_ZIP, ZIP_TABLE

_DATABASE = "platform.db"
_NOTICE = timedelta(days=7)
_ICU = "icu_over_48h"


def worklist_card(
    story: Story, hospital: Hospital, records: Path, listed: Sequence[str], panel: Model
) -> Card:
    options = RecordOptions(
        synthetic=True,
        feed_has_drugs=True,
        feed_has_tests=True,
        zip_tables=(Path(ZIP_TABLE),),
        hospital_zip=HOSPITAL_ZIP,
    )
    booked = _book(
        story.folder / _DATABASE, RecordRules.load(options.within(records)), hospital, listed, panel
    )
    predictions = {each.patient_id: each.prediction for each in booked if each.prediction}
    people = story.operations.rows_by_key("patient_id", named=True, unique=True)
    rows = [
        [
            "{sex}, {age}, {specialty}".format(**people[name]).capitalize(),
            " to ".join(
                dict.fromkeys(formats.percent(prediction.risks[_ICU][end]) for end in ("low", "high"))
            ),
            "High"
            if _ICU in prediction.high_risks
            else "May be high"
            if _ICU in prediction.maybe_high
            else "Low",
        ]
        for name, prediction in sorted(predictions.items(), key=lambda each: listed.index(each[0]))
    ]
    cut_off = formats.percent((panel.ahead or panel).outcome(_ICU).cut_off)
    flagged = sum(_ICU in each.high_risks + each.maybe_high for each in predictions.values())
    return Card(
        PATIENT,
        "Live platform",
        question="Who on next week’s list may need critical care?",
        answer=f"{flagged} of the {len(booked)} patients may be at high risk of more than two days in intensive care.",
        detail="Our patient is first in the table. Each booking is scored from the hospital’s records, and again as "
        "more arrive. Until the day of admission, the panel does without that day’s drugs.",
        command=f"periop serve --database {_DATABASE}",
        picture=Table("worklist", "", ("Patient", "Risk", "Level"), rows, note=f"High is {cut_off} or more."),
    )


def _book(
    path: Path, rules: RecordRules, hospital: Hospital, listed: Sequence[str], panel: Model
) -> list[BookedOperation]:
    path.unlink(missing_ok=True)
    with Database(path, create=True) as database:
        adopt(database, rules)
        promote(database, add_model(database, panel, "demo"), FEED)
        now, dates = database.now(), dict(hospital.truth.select("patient_id", "date").rows())
        days = {name: (now.date() + _NOTICE - dates[name]).days for name in listed}
        rescorer = Rescorer(database, rules)
        replay(rescorer, list(journeys(moved(hospital.tables, days))), dict.fromkeys(listed, now))
        rescorer.catch_up()
        with database.reading() as connection:
            return worklist(connection, "upcoming", now, 0, len(listed))
