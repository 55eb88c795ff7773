"""Print the workbook that the agent starts from, as flat OpenDocument."""

import csv
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from xml.sax.saxutils import escape

Cell = str | float | date

LINES = (
    *("Gross sales", "Returns", "Net sales", "Cost of goods sold", "Gross profit", "Wages"),
    *("Rent and utilities", "Marketing", "Depreciation", "Operating income", "Interest"),
    *("Income before tax", "Income tax", "Net income"),
)
ACCOUNTS = {
    1000: "Cash",
    1100: "Receivables",
    1200: "Stock",
    1300: "Prepaid rent",
    2000: "Payables",
    2100: "Customers' deposits",
    2500: "Bank loan",
    3100: "Dividends",
    4000: "Sales",
    4100: "Sales returns",
    5000: "Cost of goods sold",
    6000: "Wages",
    6100: "Rent",
    6150: "Utilities",
    6200: "Marketing",
    7000: "Interest",
}
NOTES: list[list[Cell]] = [
    ["Not yet in the ledger", ""],
    ["Van, in use since 1 April 2026: cost", 54000],
    ["Its value at the end of its life", 6000],
    ["Its life in years; straight line, by whole months", 5],
    ["Loan outstanding through the last quarter of 2026", 48000],
    ["Its yearly rate; that quarter's interest is neither paid nor booked", 0.075],
    ["Income tax, on a profit; there is no credit for a loss", 0.24],
]
DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<office:document {namespaces} office:version="1.3"
 office:mimetype="application/vnd.oasis.opendocument.spreadsheet"><office:automatic-styles>
<number:date-style style:name="iso"><number:year number:style="long"/><number:text>-</number:text>
<number:month number:style="long"/><number:text>-</number:text><number:day number:style="long"/>
</number:date-style><style:style style:name="day" style:family="table-cell"
 style:data-style-name="iso"/>
<style:style style:name="wide" style:family="table-column">
<style:table-column-properties style:column-width="12cm"/></style:style>
<style:style style:name="usual" style:family="table-column">
<style:table-column-properties style:column-width="4cm"/></style:style>
</office:automatic-styles><office:body><office:spreadsheet>{sheets}</office:spreadsheet>
</office:body></office:document>"""


def cell(value: Cell) -> str:
    if isinstance(value, str):
        return f"<table:table-cell><text:p>{escape(value)}</text:p></table:table-cell>"
    if isinstance(value, date):
        how = f'table:style-name="day" office:value-type="date" office:date-value="{value}"'
        return f"<table:table-cell {how}/>"
    return f'<table:table-cell office:value-type="float" office:value="{value}"/>'


def sheet(name: str, first: str, rows: Iterable[Sequence[Cell]]) -> str:
    columns = (f'<table:table-column table:style-name="{s}"/>' for s in (first, *["usual"] * 6))
    body = (f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    return f'<table:table table:name="{name}">{"".join([*columns, *body])}</table:table>'


head, *entries = csv.reader(Path("ledger.csv").read_text().splitlines())
ledger: list[Sequence[Cell]] = [head]
ledger += [[e[0], date.fromisoformat(e[1]), *map(float, e[2:5]), *e[5:]] for e in entries]
sheets = [
    sheet("Statement", "usual", [["Income for 2026", "Amount"], *([line] for line in LINES)]),
    sheet("Ledger", "usual", ledger),
    sheet("Accounts", "usual", [("Number", "Name"), *ACCOUNTS.items()]),
    sheet("Notes", "wide", NOTES),
]
spaces = {name: name for name in ("office", "style", "table", "text")} | {"number": "datastyle"}
namespaces = (
    f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for p, n in spaces.items()
)
print(DOCUMENT.format(namespaces=" ".join(namespaces), sheets="".join(sheets)))
