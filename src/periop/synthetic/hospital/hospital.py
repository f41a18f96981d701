"""The made-up hospital: its records, the truth behind them, and its files."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from periop.arrays import BoolArray, FloatArray
from periop.ehr.cohort import assemble
from periop.ehr.columns import COMPLICATIONS, MORTALITY
from periop.ehr.job import OPTIONS_FILE
from periop.ehr.neighbourhoods import read_neighbourhoods
from periop.ehr.records import Records
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources.archive import Archive
from periop.ehr.sources.cleaning import Cleaner
from periop.ehr.terminology.lookups import default_lookups
from periop.errors import InputError, TableError
from periop.synthetic.hospital.as_fhir import fhir_resources
from periop.synthetic.hospital.as_omop import omop_tables
from periop.synthetic.hospital.case_mix import ZIP_AREAS, CaseMix, draw_case_mix
from periop.synthetic.hospital.paper import SIZE
from periop.synthetic.hospital.paperwork import DEATHS_UNTIL, INDEX_STAY, Paperwork, with_ineligible, zip_code
from periop.synthetic.hospital.risks import POSITIONS, POVERTY, true_risks
from periop.tables.writing.files import FilePath, replacing, write_file
from periop.tables.writing.tables import write_table

Form = Literal["periop", "omop", "fhir"]
MOST_PATIENTS = 1_000_000
HOSPITAL_ZIP, ZIP_TABLE = "00100", "zip.csv"
_OPTIONS = """# These patients are made up.
synthetic = true
deaths_until = {}
zip_tables = ["{}"]
hospital_zip = "{}"
"""


@dataclass(frozen=True, eq=False)
class Hospital:
    """``tables`` are raw, in periop's own form.

    ``truth`` has a row for each of the cohort's, in the same order, with each outcome and its ``true_`` risk.
    """

    tables: dict[str, pl.DataFrame]
    zip_table: pl.DataFrame
    truth: pl.DataFrame
    deaths_until: date = DEATHS_UNTIL

    @property
    def settings(self) -> ExtractionSettings:
        neighbourhoods = read_neighbourhoods([self.zip_table], HOSPITAL_ZIP)
        return ExtractionSettings(neighbourhoods=neighbourhoods, deaths_until=self.deaths_until)

    def records(self) -> Iterator[Records]:
        archive = Archive(Cleaner(default_lookups()))
        for name, rows in self.tables.items():
            archive.add(name, rows)
        return archive.parts()

    def cohort(self) -> pl.DataFrame:
        """What ``periop ehr extract`` gives for this hospital, without any files."""
        return assemble(self.records(), self.settings, synthetic=True).cohort

    def write(self, folder: FilePath, form: Form = "periop", *, suffix: str = ".csv") -> Path:
        """Write the records, with the options to extract them. ``suffix`` is that of the tables."""
        folder = Path(folder)
        options, text = folder / OPTIONS_FILE, _OPTIONS.format(self.deaths_until, ZIP_TABLE, HOSPITAL_ZIP)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            is_ours = options.is_file() and options.read_bytes() == text.encode()
            if not is_ours and any(folder.iterdir()):
                raise TableError(
                    "hospital.folder_not_empty",
                    "{folder} is not empty, and may hold real records.",
                    "Choose another folder.",
                    folder=folder,
                )
        except OSError as error:
            raise TableError(
                "hospital.bad_folder",
                "Cannot use the folder {folder}: {cause}.",
                folder=folder,
                cause=error.strerror,
            ) from error
        write_file(options, text)
        write_table(self.zip_table, folder / ZIP_TABLE)
        write_table(self.truth, folder / f"truth{suffix}")
        if form == "fhir":
            for kind, resources in fhir_resources(self.tables):
                with replacing(folder / f"{kind}.ndjson") as file:
                    for batch in resources.iter_slices(100_000):
                        batch.write_csv(file, include_header=False, quote_style="never")
        else:
            for name, rows in (omop_tables(self.tables) if form == "omop" else self.tables).items():
                write_table(_with_plain_times(rows) if suffix == ".csv" else rows, folder / f"{name}{suffix}")
        return folder


def _with_plain_times(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S"))


def synthetic_hospital(size: int = SIZE, seed: int = 0) -> Hospital:
    """A hospital in which ``size`` adults qualify, each with one index operation, among others who do not."""
    if not 1 <= size <= MOST_PATIENTS:
        raise InputError(
            "hospital.size",
            "A synthetic hospital has from 1 to {most:,} patients.",
            most=MOST_PATIENTS,
            field="size",
        )
    if seed < 0:
        raise InputError("hospital.negative_seed", "A seed cannot be negative.", field="seed")
    random = np.random.default_rng(seed)
    mix = draw_case_mix(size, random)
    risks = true_risks(mix)
    fate = random.random(size)
    happened = {name: random.random(size) < risks[name] for name in COMPLICATIONS}
    happened |= {name: fate < risks[name] for name in MORTALITY}
    return hospital_of(mix, risks, happened, Paperwork(mix, happened, random))


def hospital_of(
    mix: CaseMix, risks: dict[str, FloatArray], happened: dict[str, BoolArray], paperwork: Paperwork
) -> Hospital:
    size, tables = len(mix.age), paperwork.tables()
    truth = (
        tables["operations"]
        .head(size)
        .select("patient_id", stay_id=INDEX_STAY, date=pl.col("started").dt.date())
        .with_columns(
            *(pl.Series(name, events, pl.Int8) for name, events in happened.items()),
            *(pl.Series(f"true_{name}", risk) for name, risk in risks.items()),
        )
        .with_columns(pl.when(pl.Series(~mix.end_stage)).then("acute_kidney_injury"), synthetic=pl.lit("yes"))
        .sort("date", "patient_id")
    )
    areas = pl.select(
        zip=zip_code(pl.int_range(ZIP_AREAS)),
        latitude=POSITIONS[:, 0],
        longitude=POSITIONS[:, 1],
        percent_in_poverty=POVERTY,
    )
    return Hospital(with_ineligible(tables, size), areas, truth)
