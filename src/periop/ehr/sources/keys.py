"""Whether a source's tables still fit together, after whatever spreadsheets have done to their keys and codes."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import polars as pl

from periop.cohort.patients import patient_key
from periop.ehr.records import EVERYBODY, TIME
from periop.errors import TableError, counted
from periop.messages import Setting
from periop.tables.columns.distinct import per_value
from periop.vocabulary.spelling import is_missing

_OWNERS = {"patient_id": "patients", "stay_id": "stays"}
_MENDABLE_SHARE = 0.1
"""Of the rows that match already. Past this, the keys are broken and not merely mistyped."""
_ALMOST_NOBODY = 0.05
_BLANKS_THAT_TELL = 5
"""With this many, and over a tenth of a table, the key was probably written only on each patient's first row."""
_PIECES_BEFORE_MERGING = 16
_CODES_THAT_TELL = 60
"""About one ICD-9 diagnosis in five ends in 0, so among this many one almost surely does."""


class Keys:
    """The rows of each table under each identifier."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)
        self._stays: list[pl.DataFrame] = []
        self._blank: Counter[str] = Counter()

    def traced(
        self, table: str, rows: pl.DataFrame, patients: pl.Series
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Rows with a lost patient_id take their stay's. Also gives the patients whose a stray row may be."""
        disowned = pl.DataFrame()
        own = pl.col("patient_id").cast(pl.String)
        is_stray = ~own.is_in(patients.implode()).fill_null(value=False)
        if (
            self._stays
            and "stay_id" in rows
            and rows["stay_id"].count()
            and rows.select(is_stray.any()).item()
        ):
            stays = pl.concat(self._stays).unique().unique("stay_id", keep="none")
            owner = (
                pl.col("stay_id")
                .cast(pl.String)
                .replace_strict(stays["stay_id"], stays["patient_id"], default=None, return_dtype=pl.String)
            )
            is_lost = per_value(is_missing, pl.Boolean(), rows["patient_id"].cast(pl.String)).fill_null(
                value=True
            )
            rows = rows.with_columns(
                patient_id=pl.when(is_stray & is_lost).then(owner.fill_null(own)).otherwise(own)
            )
            disowned = (
                rows.filter(is_stray, owner != own)
                .select(patient_id=owner, cause=pl.lit("a record of this stay names another patient"))
                .drop_nulls()
                .unique()
            )
        if blank := rows["patient_id"].null_count():
            self._blank[table] += blank
            if table != "deaths":
                disowned = pl.concat([disowned, _beside_blanks(rows)], how="diagonal")
        return rows, disowned

    def add(self, table: str, rows: pl.DataFrame) -> None:
        if table == "stays":
            self._stays.append(rows.select("stay_id", "patient_id"))
        for key in filter(rows.__contains__, _OWNERS):
            pieces = self._counts[table, key]
            # A patient's rows are usually together, and counting runs is much quicker than grouping.
            runs = (
                rows[key]
                .rle()
                .struct.unnest()
                .select(id="value", len=pl.col("len").cast(pl.get_index_type()))
            )
            if table != _OWNERS[key] and 2 * runs.height > rows.height:
                runs = runs.group_by("id").sum()
            pieces.append(runs.drop_nulls())
            if len(pieces) > _PIECES_BEFORE_MERGING:
                pieces[:] = [self._of(table, key)]

    def branch(self) -> "Keys":
        """With the same stays, and nothing counted."""
        keys = Keys()
        keys._stays = self._stays
        return keys

    def sealed(self) -> "Keys":
        """Only the counts."""
        keys = Keys()
        keys._counts.update({each: [self._of(*each)] for each in self._counts})
        keys._blank = self._blank
        return keys

    def absorb(self, other: "Keys") -> None:
        self._blank.update(other._blank)
        for each, pieces in other._counts.items():
            self._counts[each] += pieces

    def _of(self, table: str, key: str) -> pl.DataFrame:
        empty = pl.DataFrame(schema={"id": pl.String, "len": pl.get_index_type()})
        return pl.concat([empty, *self._counts.get((table, key), ())]).group_by("id").sum()

    def _mostly_blank(self) -> Iterator[tuple[str, pl.DataFrame]]:
        for table, blank in self._blank.items():
            if blank >= _BLANKS_THAT_TELL and blank > _MENDABLE_SHARE * int(
                self._of(table, "patient_id")["len"].sum()
            ):
                yield table, _on_everybody("many records have no patient_id")

    def doubts(self, *, allow_unmatched: bool) -> Iterator[tuple[str, pl.DataFrame]]:
        """By table, the patients who may have rows that match nobody. Keys that are plainly broken are refused."""
        yield from self._mostly_blank()
        for key, owner in _OWNERS.items():
            known = self._of(owner, key).select("id")
            for table in [table for table, own in self._counts if own == key and table != owner]:
                if (
                    known.is_empty()
                    or pl.concat(self._counts[table, key])["id"].is_in(known["id"].implode()).all()
                ):
                    continue
                found = self._of(table, key)
                orphans = found.join(known, on="id", how="anti")
                meant = known.select(meant="id", tidy=tidied(pl.col("id")))
                near = (
                    orphans.with_columns(tidy=tidied(pl.col("id"))).join(meant, on="tidy").sort("id", "meant")
                )
                rows, lost = int(found["len"].sum()), int(orphans["len"].sum())
                mendable = int(near.unique("id")["len"].sum())
                if mendable > _MENDABLE_SHARE * (rows - lost) and not allow_unmatched:
                    raise _broken(table, key, lost, rows, near)
                if key == "patient_id":
                    destroyed = orphans.filter(per_value(is_missing, pl.Boolean(), orphans["id"]))
                    if destroyed.height and not allow_unmatched:
                        raise _destroyed(table, destroyed)
                    if destroyed.height:
                        yield table, _on_everybody("a record's patient_id is lost")
                    cause = "a record's patient_id is nearly this patient's, and matches nobody"
                    yield table, near.select(patient_id="meant", cause=pl.lit(cause))
                    if found.height - orphans.height < _ALMOST_NOBODY * min(found.height, known.height):
                        yield table, _on_everybody("the table matches almost nobody")


def _on_everybody(cause: str) -> pl.DataFrame:
    return pl.DataFrame({"patient_id": EVERYBODY, "cause": cause})


def _beside_blanks(rows: pl.DataFrame) -> pl.DataFrame:
    """Where each patient's rows are together, one with no patient_id is that of the patient above or below."""
    keys = rows["patient_id"].cast(pl.String)
    if len(keys.drop_nulls().rle()) > keys.drop_nulls().n_unique():
        return pl.DataFrame()
    times = rows.with_columns(cause=pl.lit("a record beside theirs has no patient_id")).select(
        "cause", pl.col(TIME)
    )
    sides = (times.with_columns(each) for each in (keys.forward_fill(), keys.backward_fill()))
    return pl.concat(each.filter(keys.is_null()) for each in sides).drop_nulls("patient_id").unique()


def tidied(key: pl.Expr) -> pl.Expr:
    """Without leading zeros and punctuation too, which is enough to suspect a match but not to make one."""
    return patient_key(key).str.replace_all(r"[^\p{L}\d]", "").str.replace(r"^0+(.)", "$1")


def _broken(table: str, key: str, lost: int, rows: int, near: pl.DataFrame) -> TableError:
    return TableError(
        "records.broken_keys",
        '{table}: {unmatched:,} of {rows:,} rows have a {key} that is not in {owner}, though "{written}" looks like '
        '"{meant}" there.',
        "Export both tables with their identifiers as text, written the same way.",
        "If they are different identifiers, go on with {override}, and what those rows might say is unknown.",
        table=table,
        key=key,
        owner=_OWNERS[key],
        unmatched=lost,
        rows=rows,
        written=near["id"][0],
        meant=near["meant"][0],
        override=Setting("allow_unmatched", True),
    )


def _destroyed(table: str, ids: pl.DataFrame) -> TableError:
    return TableError(
        "records.lost_keys",
        '{table}: the patient_id is lost in {rows}, which could be anybody\'s. One has "{written}".',
        "Restore the identifiers, or delete those rows.",
        "With {override}, what depends on this table is unknown for everybody.",
        table=table,
        rows=counted(int(ids["len"].sum()), "row"),
        written=ids["id"].sort()[0],
        override=Setting("allow_unmatched", True),
    )


def refuse_lost_zeros(codes: pl.Series) -> None:
    """``codes`` are some ICD-9 diagnoses as they are written."""
    decimals = codes.filter(codes.str.contains(r"^\d+[.,]\d+$")).unique()
    if len(decimals) >= _CODES_THAT_TELL and not decimals.str.ends_with("0").any():
        raise TableError(
            "records.lost_zeros",
            "No ICD-9 diagnosis ends in 0, so a spreadsheet has probably turned 428.0 into 428, and some conditions "
            "would be missed.",
            "Export the codes again as text, or if they are right go on with {override}.",
            override=Setting("trust_codes", True),
        )
