"""Scoring a folder of Parquet files, on this machine."""

from pathlib import Path

import polars as pl
import pytest
from checks import refused, warned
from polars.testing import assert_frame_equal

from periop import score, synthetic_cohort
from periop.cli.app import run
from periop.errors import PeriopWarning
from periop.scoring.partitions import score_folder

COHORT = synthetic_cohort(400)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, rows in files.items():
        path = Path("parts", f"{name}.parquet")
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.write_parquet(path)


def beside():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("workers", [1, 6])
def test_hive_folders_give_their_columns_and_keep_their_layout(workers):
    cohort = COHORT.with_columns(pl.when(pl.col("age") < 85).then("urgency"))
    cohort.to_pandas().to_parquet("parts", partition_cols=["hospital", "urgency"])
    Path("parts/_SUCCESS").touch()
    files = sorted(path.relative_to("parts") for path in Path("parts").rglob("*.parquet"))
    assert "urgency" not in pl.read_parquet_schema("parts" / files[0])

    sort, _ = score_folder("parts", ["sort", "p-possum"], "scored", workers=workers)

    expected = score(cohort, ["sort", "p-possum"])
    added = ["patient_id", "urgency", *expected.columns[cohort.width :]]
    assert_frame_equal(pl.read_parquet("scored").sort("patient_id")[added], expected[added], check_exact=True)
    assert sorted(path.relative_to("scored") for path in Path("scored").rglob("*.*")) == files
    assert "urgency" not in pl.read_parquet_schema("scored" / files[0])
    assert (sort.scored, sort.scored + sort.range_only) == (expected["sort_risk"].count(), 400)
    assert beside() == ["parts", "scored"]


def test_a_file_may_be_empty_or_unscorable_but_not_the_whole_folder():
    write(a=COHORT.clear(), b=COHORT.head(5).with_columns(age=pl.col("age") * 0))
    with refused("scoring.none_scored: b.parquet, row 1", table="parts"):
        score_folder("parts", "sort", "scored")
    assert beside() == ["parts"]
    write(c=COHORT)
    (coverage,) = score_folder("parts", "sort", "scored")
    assert (coverage.unscored, pl.read_parquet("scored").height) == (5, 405)


def test_a_warning_counts_all_the_files_and_gives_the_first_file_and_its_own_row():
    odd = COHORT.with_columns(asa=pl.when(pl.int_range(400) == 6).then(pl.lit("well")).otherwise("asa"))
    write(a=COHORT, b=odd, c=odd)
    with warned(
        "columns.not_understood", column="asa", rows="2 rows", place=f"{Path('parts/b.parquet')}, row 7"
    ) as said:
        score_folder("parts", "sort", "scored")
    assert len(said) == 1


def test_a_wrong_unit_is_refused_in_one_file_of_many_and_over_many_short_files():
    wrong = COHORT.drop_nulls("haemoglobin").with_columns(pl.col("haemoglobin") * 10)
    write(**{f"short{i}": wrong.slice(10 * i, 10) for i in range(3)})
    with refused("columns.wrong_unit"):
        score_folder("parts", "p-possum", "scored")
    write(right=COHORT, wrong=wrong.head(40))
    with refused("columns.wrong_unit"):
        score_folder("parts", "p-possum", "scored")
    assert beside() == ["parts"]


def test_what_is_true_of_every_file_is_said_once():
    rows = COHORT.drop("severity", "specialty", "urea").with_columns(operation=pl.lit("Unheard of"))
    write(a=rows, b=rows, c=rows)
    with pytest.warns(PeriopWarning) as said:
        score_folder("parts", "p-possum", "scored", procedures="common", assume_normal=True)
    assert [str(each.message).endswith("Likewise in 2 other files.") for each in said] == [True, True]


def test_the_first_bad_file_is_named_and_nothing_is_left(capsys):
    write(a=COHORT, b=COHORT.drop("asa"))
    Path("parts/c.parquet").write_text("cut short")
    assert run(["score", "parts", "--model", "sort", "--out", "scored"]) == 2
    assert "b.parquet has no column for asa" in capsys.readouterr().err
    assert beside() == ["parts"]


@pytest.mark.parametrize(
    ("out", "code"),
    [
        ("parts", "output.is_input"),
        ("parts/scored", "output.is_input"),
        (".", "output.exists"),
        ("no/such", "output.no_folder"),
    ],
)
def test_no_file_is_replaced(out, code):
    write(a=COHORT)
    with refused(code):
        score_folder("parts", "sort", out)
    assert [path.name for path in Path().rglob("*")] == ["parts", "a.parquet"]


def test_an_empty_folder_may_take_the_output_and_other_files_are_reported():
    write(a=COHORT)
    Path("scored").mkdir()
    Path("parts/more.csv").touch()
    with warned("partitions.files_left_out", files="more.csv"):
        score_folder("parts", "sort", "scored")
    assert pl.read_parquet("scored").height == 400


def test_folders_that_would_give_rows_twice_are_refused():
    write(a=COHORT)
    Path("parts/again").symlink_to(".")
    with refused("partitions.circular_link"):
        score_folder("parts", "sort", "scored")
    Path("parts/again").unlink()
    Path("parts/_delta_log").mkdir()
    with refused("partitions.table_format"):
        score_folder("parts", "sort", "scored")


@pytest.mark.parametrize(("link", "target"), [("latest", "2024"), ("latest.parquet", "2024/a.parquet")])
def test_a_second_way_to_the_same_file_is_refused(link, target):
    write(**{"2024/a": COHORT})
    Path("linked").mkdir()
    Path("linked", link).symlink_to(Path("parts", target).absolute())
    score_folder("linked", "sort", "scored")
    assert pl.read_parquet("scored").height == 400
    Path("parts", link).symlink_to(target)
    with refused("partitions.repeated_file: latest"):
        score_folder("parts", "sort", "again")


def test_an_input_that_is_in_the_file_and_in_its_path_must_be_the_same_in_both():
    rows = COHORT.head(12).with_columns(
        pl.col("age").cast(pl.Float32) + 0.1, cancer=pl.Series([True, False, None] * 4)
    )
    rows.write_parquet("parts", partition_by=["hospital", "cancer", "age"])
    next(Path("parts").iterdir()).rename("parts/hospital=renamed")
    score_folder("parts", "sort", "scored")
    assert_frame_equal(
        pl.read_parquet("scored").sort("patient_id")[["sort_risk_max"]],
        score(rows, "sort")[["sort_risk_max"]],
    )
    write(**{"urgency=immediate/a": rows.with_columns(urgency=pl.lit("elective"))})
    with refused(
        "partitions.contradicted: a.parquet", name="urgency", value='"elective"', named='"immediate"'
    ):
        score_folder("parts", "sort", "again")


def test_one_files_decimal_commas_put_anothers_points_in_doubt():
    a, b, c = (COHORT.head(9).with_columns(blood_loss=pl.lit(text)) for text in ("12,5", "12.5", "1.200"))
    write(a=a, b=b, both=pl.concat([a, b]))
    score_folder("parts", "p-possum", "plain")
    write(c=c)
    with refused("columns.two_readings"):
        score_folder("parts", "p-possum", "scored")
    score_folder("parts", "p-possum", "scored", decimal=",")
    expected = score(c.with_columns(blood_loss=1200), "p-possum")["p_possum_risk_max"]
    assert pl.read_parquet("scored/c.parquet")["p_possum_risk_max"].equals(expected)
