"""A document as a Word file, with real tables, numbered captions and figures at 300 dots to the inch."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Mm, Pt, RGBColor

from periop.reports import figures
from periop.reports.document import (
    DISCLAIMER,
    PAGE_WIDTH,
    SYNTHETIC_LABEL,
    Block,
    Bullets,
    Caution,
    Chart,
    Code,
    Document,
    Heading,
    Table,
    Text,
)
from periop.reports.rendering.page import is_wide, made_with, number_and_bracket

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_A4, _MARGIN = (210, 297), 20  # mm
_TEXT_WIDTH = Mm(_A4[0] - 2 * _MARGIN)
_KEPT_WHOLE = 25  # rows
_NARROWEST, _WIDEST = 6, 42  # characters


def render_word(document: Document) -> bytes:
    writer = _Writer(document)
    for number, section in enumerate(each for each in document.sections if each.blocks):
        if section.title:
            writer.paragraph(section.title, "Heading 1")
        for block in (*map(Caution, () if number else document.warnings), *section.blocks):
            writer.add(block)
    writer.paragraph(made_with(), "Note")
    writer.word.save(file := io.BytesIO())
    return file.getvalue()


class _Writer:
    def __init__(self, document: Document) -> None:
        self.word: Any = docx.Document()
        self._numbers: Counter[str] = Counter()
        properties = self.word.core_properties
        properties.title, properties.author, properties.comments = _safe(document.title)[:255], "", ""
        _set_styles(self.word.styles)
        page = self.word.sections[0]
        page.page_width, page.page_height = map(Mm, _A4)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(_MARGIN)
        page.header.paragraphs[0].text = SYNTHETIC_LABEL if document.synthetic else ""
        footer = page.footer.paragraphs[0]
        footer.style, footer.text = "Note", f"{DISCLAIMER} Page "
        _field(footer, "PAGE", "1")
        self.paragraph(document.title, "Title")
        self.paragraph(document.subtitle, "Subtitle")

    def paragraph(self, text: str, style: str | None = None) -> Any:
        return self.word.add_paragraph(_safe(text), style)

    def add(self, block: Block) -> None:
        match block:
            case Text():
                self.paragraph(block.text)
            case Caution():
                self.paragraph(block.text, "Caution")
            case Heading():
                self.paragraph(block.text, "Heading 2")
            case Code():
                self.paragraph(block.text, "Code")
            case Bullets():
                for item in block.items:
                    self.paragraph(item, "List Bullet")
            case Chart():
                self._figure(block)
            case Table():
                self._table(block)

    def _caption(self, kind: str, text: str) -> Any:
        """The number is a field, so Word renumbers it and can refer to it."""
        self._numbers[kind] += 1
        caption = self.paragraph(f"{kind} ", "Caption")
        _field(caption, f"SEQ {kind} \\* ARABIC", str(self._numbers[kind]))
        caption.add_run(_safe(f". {text.rstrip('.')}.")).bold = False
        return caption

    def _figure(self, chart: Chart) -> None:
        paragraph = self.word.add_paragraph()
        paragraph.alignment, paragraph.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True
        scale = min(_TEXT_WIDTH / PAGE_WIDTH, Mm(_A4[1] - 4 * _MARGIN) / chart.height, Inches(1))
        image = io.BytesIO(figures.render(chart, "png"))
        picture = paragraph.add_run().add_picture(image, width=round(chart.width * scale))
        picture._inline.docPr.set("descr", _safe(chart.caption))
        self._caption("Figure", chart.caption)

    def _table(self, table: Table) -> None:
        table = _stacked(table) if is_wide(table) else table
        if table.caption:
            self._caption("Table", table.caption).paragraph_format.keep_with_next = True
        grid = self.word.add_table(0, len(table.columns), "Results")
        grid.autofit = False
        for column, width in zip(grid.columns, _widths(table), strict=True):
            column.width = width
        rows: list[Sequence[str] | str] = [table.columns, *table.rows]
        # By id: looking a style up by name for every cell takes most of the time.
        words, numbers = (self.word.styles[name].style_id for name in ("Cell", "Number"))
        for position, row in enumerate(rows):
            line = grid.add_row()
            properties = line._tr.get_or_add_trPr()
            properties.extend(map(OxmlElement, ["w:cantSplit", *["w:tblHeader"] * (position == 0)]))
            cells, is_group = line.cells, isinstance(row, str)
            if is_group:
                cells = [cells[0].merge(cells[-1])]
            for index, (cell, text) in enumerate(
                zip(cells, [row] if isinstance(row, str) else row, strict=True)
            ):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = words if index < table.labels or is_group else numbers
                paragraph.add_run(_safe(text)).bold = position == 0 or is_group or None
                if position == 0 or is_group or position < len(rows) - 1 <= _KEPT_WHOLE:
                    paragraph.paragraph_format.keep_with_next = True
        self.paragraph(table.note, "Note")


def _stacked(table: Table) -> Table:
    """With each bracket under its number."""

    def stack(row: Sequence[str]) -> list[str]:
        return [*row[: table.labels], *("\n".join(number_and_bracket(cell)) for cell in row[table.labels :])]

    return replace(table, rows=[row if isinstance(row, str) else stack(row) for row in table.rows])


def _widths(table: Table) -> list[int]:
    """In proportion to what each column holds. A heading may wrap, though not within a word."""
    rows = [row for row in table.rows if not isinstance(row, str)]
    needs = []
    for index, heading in enumerate(table.columns):
        longest = max(
            map(len, [*heading.split(), *(line for row in rows for line in row[index].splitlines())]),
            default=0,
        )
        needs.append(min(max(longest, _NARROWEST), _WIDEST) + 4)
    return [round(_TEXT_WIDTH * need / sum(needs)) for need in needs]


def _set_styles(styles: Any) -> None:
    sizes = {"Normal": 10, "Title": 20, "Subtitle": 11, "Heading 1": 14, "Heading 2": 11.5, "Caption": 9.5}
    own = {"Note": 8.5, "Cell": 8, "Number": 8, "Code": 8.5, "Caution": 10}
    for name in own:
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    for name, size in (sizes | own).items():
        font = styles[name].font
        font.size, font.color.rgb = Pt(size), RGBColor.from_string(figures.INK[1:])
    styles["Normal"].font.name, styles["Code"].font.name = "Arial", "Consolas"
    styles["Caution"].font.italic = True
    styles["Number"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    styles["Note"].paragraph_format.space_before = Pt(3)
    for name in ("Cell", "Number"):
        spacing = styles[name].paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(2), Pt(2), 1
    rules = styles.add_style("Results", WD_STYLE_TYPE.TABLE)
    rules.base_style = styles["Normal Table"]
    borders = OxmlElement("w:tblBorders")
    for side, colour in (("top", figures.INK), ("bottom", figures.INK), ("insideH", figures.PALE)):
        borders.append(_element(side, val="single", sz="4", color=colour[1:]))
    rules.element.append(properties := OxmlElement("w:tblPr"))
    properties.append(borders)


def _field(paragraph: Any, instruction: str, shown: str) -> None:
    field = _element("fldSimple", instr=instruction)
    field.append(paragraph.add_run(shown)._r)
    paragraph._p.append(field)


def _element(tag: str, **attributes: str) -> Any:
    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})


def _safe(text: str) -> str:
    return _NOT_IN_XML.sub("", text)
