"""Opening the database, and its schema."""

import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from checks import refused

from periop.platform.db import database as module
from periop.platform.db import schema
from periop.platform.db.access import access_log
from periop.platform.db.database import VERSION_TABLE, Database
from periop.platform.db.erasure import erase
from periop.platform.db.operations import inputs_of, planned_for
from periop.platform.db.queries import set_setting, setting
from periop.platform.scoring.rescoring import Rescorer
from periop.platform.scoring.rules import adopt, kept_rules
from tests.platform.live import FEED, booking, haemoglobin, patient


def test_the_migrations_build_the_schema_that_the_code_uses(address):
    with Database(address, create=True) as database, database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        for table in schema.metadata.sorted_tables:
            key = sa.inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()


def test_a_database_of_the_first_release_still_works(tmp_path):
    """Never regenerate the dump: it stands for the databases that hospitals already have."""
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(Path(__file__).with_name("first_release.sql").read_text())
    with Database(tmp_path / "old.db") as database:
        rules = kept_rules(database)
        adopt(database, rules)
        Rescorer(database, rules).rescore(["p1"])
        with database.reading() as connection:
            (operation,) = planned_for(connection, "p1")
            assert inputs_of(connection, operation.prediction.id)["lab_haemoglobin_last"] == 9.5
        # The model is logit(risk) = -4 + 0.02 x age, and the patient is 74.
        assert operation.prediction.risks["sepsis"]["low"] == pytest.approx(0.0744679, abs=1e-7)
        assert "gave an estimate" in [line.action for line in access_log(database, patient_id="p1")]


def test_a_newer_or_foreign_database_is_left_alone(address):
    with Database(address, create=True) as database:
        with database.writing() as connection:
            connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
        with refused("database.newer"):
            Database(address)
        with database.writing() as connection:
            connection.exec_driver_sql(f"DROP TABLE {VERSION_TABLE}")
        with refused("database.foreign"):
            Database(address, create=True)


def test_the_file_and_its_journal_are_private(tmp_path):
    path = tmp_path / "a b?.db"
    Database(path, create=True).close()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o644)
    with Database(path) as database:
        with database.writing() as connection:
            set_setting(connection, "any", 1)
        database.back_up(tmp_path / "copy.db")
        with refused("backup.exists"):
            database.back_up(path)
        assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [0o600] * 4
    with Database(tmp_path / "copy.db") as copy, copy.reading() as connection:
        assert setting(connection, "any") == 1


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("absent.db", "absent"),
        ("mysql://host/name", "bad_address"),
        ("sqlite://", "bad_address"),
        ("text", "failed"),
    ],
)
def test_mistaken_addresses(tmp_path, monkeypatch, written, code):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("patient,age\n" * 50)
    with refused(f"database.{code}"):
        Database(written)
    assert [each.name for each in tmp_path.iterdir()] == ["text"]


def test_postgresql_without_its_extra(monkeypatch):
    monkeypatch.setattr(module, "find_spec", lambda _: None)
    with refused("database.no_driver"):
        Database("postgresql://127.0.0.1/periop")


def test_the_database_itself_refuses_to_alter_a_prediction(ward):
    ward.post(patient(), booking())
    with refused("database.failed"), ward.database.writing() as connection:
        connection.execute(sa.update(schema.predictions).values(risks={}))


def test_erasure_leaves_nothing_of_a_patient_or_their_merged_record(ward):
    link = [{"type": "replaced-by", "other": {"reference": "Patient/kept-7731"}}]
    ward.post(patient("other"), booking("b0", "other"), haemoglobin(12, "o0", "other"))
    before = {table.name: ward.rows(table) for table in schema.metadata.sorted_tables}
    number = {"system": "urn:mrn", "value": "Unrepeatable"}
    theirs = [
        patient("kept-7731", name=[{"family": "Unrepeatable"}], identifier=[number]),
        patient("old-7731", link=link),
    ]
    ward.post(
        *theirs,
        booking(of="kept-7731"),
        haemoglobin(9, of="old-7731", encounter={"identifier": number}),
        id="1",
    )
    assert len(ward.rows(schema.identifiers)) == len(ward.rows(schema.awaited)) == 1
    erased = erase(ward.database, "kept-7731", FEED)
    assert (erased.records, erased.resources, erased.predictions) == (["kept-7731", "old-7731"], 4, 1)
    for table in schema.metadata.sorted_tables:
        assert table is schema.accesses or ward.rows(table) == before[table.name]
    actions = [line.action for line in access_log(ward.database, patient_id=erased.alias)]
    assert actions == ["posted records", "posted records", "erased the patient"]
    assert "7731" not in str([line.patient_id for line in access_log(ward.database)])
    if ward.database.path:
        on_disk = b"".join(each.read_bytes() for each in ward.database.path.parent.iterdir())
        assert not any(trace in on_disk for trace in (b"Unrepeatable", b"kept-7731", b"old-7731"))


def test_a_backup_that_is_killed_leaves_nothing_under_its_name(tmp_path):
    Database(tmp_path / "live.db", create=True).close()
    script = (
        "import os, pathlib, sys; from periop.platform.db.database import Database;"
        "database = Database('live.db'); os.fsync = lambda _: os._exit(9); database.back_up(pathlib.Path('copy.db'))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 9
    assert not (tmp_path / "copy.db").exists()
    with Database(tmp_path / "live.db") as database:
        database.back_up(tmp_path / "copy.db")
    Database(tmp_path / "copy.db").close()
