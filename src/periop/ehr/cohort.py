"""From records to the cohort table."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from periop.ehr.columns import DATE, PATIENT, RETROSPECTIVE, STAY, SYNTHETIC
from periop.ehr.features.outcomes import outcomes_of
from periop.ehr.features.predictors import cases_of, known_before
from periop.ehr.features.selection import index_operations, refuse_dates_of_billing
from periop.ehr.records import Records
from periop.ehr.settings import ExtractionSettings
from periop.ehr.sources.archive import Archive, Share
from periop.ehr.sources.cleaning import Cleaner
from periop.ehr.sources.quality import Quality
from periop.errors import counted
from periop.messages import Setting
from periop.parallel.cluster import Cluster
from periop.parallel.tasks import in_parallel

_COLUMNS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Assembled:
    """``stays`` and ``procedures`` count what was left out, by reason."""

    cohort: pl.DataFrame
    stays: Counter[str]
    procedures: Counter[str]
    long_stays: int = 0
    on_last_day: int = 0

    def __reduce__(self) -> tuple[object, ...]:
        """The cohort is mostly flags and gaps, so it travels far faster compressed."""
        packed = self.cohort.write_ipc_stream(None, compression="lz4").getvalue()
        return _unpacked, (packed, self.stays, self.procedures, self.long_stays, self.on_last_day)


def _unpacked(cohort: bytes, *counts: Any) -> Assembled:
    return Assembled(pl.read_ipc_stream(cohort), *counts)


def assemble(parts: Iterable[Records], settings: ExtractionSettings, *, synthetic: bool = False) -> Assembled:
    """The cohort, in order of date. Each patient's records must all be in one of the parts."""
    return _joined((_assembled(records, settings) for records in parts), settings, synthetic)


def assemble_archive(
    archive: Archive, settings: ExtractionSettings, *, synthetic: bool, cluster: Cluster | None
) -> Assembled:
    """`assemble`, a share of the patients to each task. Rows that do not link up are added to the archive's count."""
    return _joined(_from_shares(archive, settings, cluster), settings, synthetic)


def _from_shares(
    archive: Archive, settings: ExtractionSettings, cluster: Cluster | None
) -> Iterator[Assembled]:
    archive.progress("Building the cohort")
    shares = archive.shares(max(cluster.threads, 2) if cluster else 1)
    # Here, Polars gives every core to each share, so more at once would only take more memory.
    answers = in_parallel(partial(_from_share, settings), shares, cluster or 1)
    for done, (part, unlinked) in enumerate(answers, start=1):
        archive.cleaner.quality.absorb(unlinked)
        archive.progress(f"Building the cohort: {done} of {counted(len(shares), 'part')} done")
        yield part


def _from_share(settings: ExtractionSettings, share: Share) -> tuple[Assembled, Quality]:
    cleaner = Cleaner(settings.lookups)
    return _assembled(share.records(cleaner), settings), cleaner.quality


def _assembled(records: Records, settings: ExtractionSettings) -> Assembled:
    selection = index_operations(records, settings)
    cases = cases_of(records, selection.operations)
    known = known_before(cases, records, settings)
    rows = known.predictors.hstack(outcomes_of(cases, known, records, settings))
    return Assembled(
        rows,
        Counter(selection.stays),
        Counter(selection.procedures),
        selection.long_stays,
        selection.on_last_day,
    )


def _joined(parts: Iterable[Assembled], settings: ExtractionSettings, synthetic: bool) -> Assembled:
    frames, long_stays, on_last_day = [], 0, 0
    stays: Counter[str] = Counter()
    procedures: Counter[str] = Counter()
    for part in parts:
        frames.append(part.cohort)
        stays.update(part.stays)
        procedures.update(part.procedures)
        long_stays, on_last_day = long_stays + part.long_stays, on_last_day + part.on_last_day
    if not settings.trust_operation_dates:
        refuse_dates_of_billing(on_last_day, long_stays, Setting("trust_operation_dates", True))
    marks = {RETROSPECTIVE: settings.retrospective, SYNTHETIC: synthetic}
    cohort = _in_order(frames).with_columns(
        pl.lit("yes" if mark else "no").alias(name) for name, mark in marks.items()
    )
    return Assembled(cohort, stays, procedures)


def _in_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """This empties ``frames``, and sorts a few columns at a time, so that the cohort is never held twice."""
    rest = pl.concat(frames)
    frames.clear()
    order = rest.select(pl.arg_sort_by(DATE, PATIENT, STAY)).to_series()
    columns: list[pl.Series] = []
    while names := rest.columns[:_COLUMNS_AT_ONCE]:
        columns += rest[names][order].get_columns()
        rest = rest.drop(names)
    return pl.DataFrame(columns)
