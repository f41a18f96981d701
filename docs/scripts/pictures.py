"""Draws the manual's pictures from the demo's synthetic data. Run by ``make pictures``."""

import io
import re
import shutil
import tempfile
import tomllib
import warnings
from pathlib import Path

import polars as pl
from PIL import Image
from playwright.sync_api import sync_playwright

import periop

DOCS = Path(__file__).parents[1]
SHEET_STYLE = """<style>
table { border-collapse: collapse; font: 13px sans-serif }
td, th { border: 1px solid #ccc; padding: 4px 8px; white-space: nowrap; max-width: 260px }
th { background: #eee; font-weight: normal; color: #555 }
tr.heading td { font-weight: bold }
</style>"""


def save(png, name):
    """A palette makes the file about a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    picture.save(DOCS / "images" / f"{name}.png", optimize=True)


def save_figure(result, name):
    png = io.BytesIO()
    result.figure(name).savefig(png, format="png", dpi=120)
    save(png.getvalue(), name)


def save_sheet(browser, name, rows, headings):
    """``rows`` as a spreadsheet shows them. The first ``headings`` of them are in bold."""
    width = max(map(len, rows))
    html = "<tr><th>" + "".join(f"<th>{chr(ord('A') + column)}" for column in range(width))
    for number, row in enumerate(rows, 1):
        span = f" colspan={width}" if len(row) == 1 else ""
        cells = "".join(f"<td{span}>{'' if cell is None else cell}" for cell in row)
        html += f"<tr class={'heading' if number <= headings else 'data'}><th>{number}{cells}"
    page = browser.new_page(device_scale_factor=1.5)
    page.set_content(f"{SHEET_STYLE}<table>{html}</table>")
    save(page.locator("table").screenshot(), name)


def save_page(browser, name, path, width, height):
    page = browser.new_page(viewport={"width": width, "height": height})
    page.goto(path.as_uri())
    save(page.screenshot(), name)


def draw(demo, browser):
    sheet = demo / "theatre-audit.xlsx"
    tutorial = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    mapping = tomllib.loads(re.findall(r"```toml\n(.*?)```", tutorial, re.DOTALL)[-1])
    shared = {"model": "sort", "mapping": mapping}

    scored = periop.score(sheet, **shared).with_columns(pl.col(pl.Float64).round(4))
    given = scored.select(pl.exclude("^sort_.*$")).head(5)
    save_sheet(browser, "spreadsheet", [["Hospital C theatre audit"], [""], given.columns, *given.rows()], 3)
    gap = scored["sort_risk"].is_null().arg_max()
    risks = scored.select("Hosp No", "Pre-op ASA", "^sort_.*$").slice(gap - 2, 5)
    save_sheet(browser, "scored", [risks.columns, *risks.rows()], 1)

    periop.report(periop.validate(sheet, "30d Status", where="Op Date<=2023", **shared), demo / "sort.html")
    save_page(browser, "validation", demo / "sort.html", 860, 760)
    save_figure(periop.monitor(sheet, outcome="30d Status", date="Op Date", start="2024", **shared), "vlad")
    counts = {"cases": "operations", "deaths": "deaths", "expected": "expected"}
    save_figure(periop.funnel(demo / "units.csv", unit="hospital", **counts), "funnel")
    save_page(browser, "demo", demo / "index.html", 1200, 946)


if __name__ == "__main__":
    warnings.simplefilter("ignore", periop.PeriopWarning)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        draw(periop.run_demo(folder).parent, chromium)
