"""The tutorial's spreadsheet: one hospital's patients as an audit office might keep them, in its own words."""

from io import BytesIO

import polars as pl
import xlsxwriter

from periop.demo.story import Story
from periop.synthetic.trust import WORSE_HOSPITAL
from periop.tables.writing.files import write_file

_URGENCY_CODES = {"immediate": 1, "urgent": 2, "expedited": 3, "elective": 4}


def write_spreadsheet(story: Story) -> None:
    table = story.operations.filter(pl.col("hospital") == WORSE_HOSPITAL).select(
        pl.col("patient_id").alias("Hosp No"),
        pl.col("date").alias("Op Date"),
        pl.col("age").alias("Age (yrs)"),
        pl.col("asa").alias("Pre-op ASA"),
        pl.col("urgency").replace_strict(_URGENCY_CODES).alias("NCEPOD"),
        pl.col("severity").alias("Op Grade"),
        pl.col("specialty").replace("orthopaedic", "T&O").alias("Specialty"),
        pl.col("cancer").replace({"yes": "Y", "no": "N"}).alias("Ca?"),
        pl.col("died").replace_strict({0: "Alive", 1: "Dead"}).alias("30d Status"),
        pl.col("synthetic").alias("Synthetic"),
    )
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("Audit")
        sheet.write("A1", f"{WORSE_HOSPITAL} theatre audit", workbook.add_format({"bold": True}))
        table.write_excel(workbook, sheet, position="A3", column_widths=110)
    write_file(story.folder / "theatre-audit.xlsx", content.getvalue())
