"""Headings that a program has numbered, because they come again."""

import pytest

import periop
from periop.errors import TableError

ROWS = "Ayr,410,12,Cork,608,31\nBath,352,9,Derby,275,6\nEly,530,14,Fife,219,5\n"


def funnel(tmp_path, header):
    path = tmp_path / "units.csv"
    path.write_text(f"{header}\n{ROWS}")
    return periop.funnel(path, unit="hospital", cases="cases", deaths="deaths")


@pytest.mark.parametrize("suffix", [".1", "2", "_duplicated_0"])
def test_the_second_of_two_tables_side_by_side_is_not_lost(tmp_path, suffix):
    with pytest.raises(TableError) as refusal:
        funnel(tmp_path, f"hospital,cases,deaths,hospital{suffix},cases{suffix},deaths{suffix}")
    assert refusal.value.code == "table.repeated_column"


def test_a_numbered_heading_alone_is_another_column(tmp_path):
    assert funnel(tmp_path, "hospital,cases,deaths,town,beds,deaths_90").observed == 12 + 9 + 14
