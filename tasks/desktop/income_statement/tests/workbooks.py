"""Put a ledger in the agent's workbook, and read its statement as Calc then works it out."""

import io
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from xml.dom import minidom

from statement import Ledger

_CONTENT = "content.xml"
_MOST_BYTES = 20 << 20
_VALUES = ("office:value", "office:value-type", "office:string-value", "calcext:value-type")
_NOBODY = 65534


def _content(workbook: zipfile.ZipFile) -> minidom.Document:
    if sum(member.file_size for member in workbook.infolist()) > _MOST_BYTES:
        raise ValueError("the workbook is too large")
    return minidom.parseString(workbook.read(_CONTENT))


def _rows(document: minidom.Document, sheet: str) -> Iterator[list[minidom.Element]]:
    """The first cells of each row. A run of equal cells or rows is written only once."""
    for table in document.getElementsByTagName("table:table"):
        if table.getAttribute("table:name") == sheet:
            for row in table.getElementsByTagName("table:table-row"):
                cells = [
                    cell
                    for cell in row.getElementsByTagName("table:table-cell")
                    for _ in range(
                        min(int(cell.getAttribute("table:number-columns-repeated") or 1), 7)
                    )
                ]
                yield from [cells] * min(
                    int(row.getAttribute("table:number-rows-repeated") or 1), 20
                )


def _text(cell: minidom.Element) -> str:
    parts = (part for line in cell.getElementsByTagName("text:p") for part in line.childNodes)
    return "".join(part.nodeValue or "" for part in parts)


def _empty(cell: minidom.Element) -> None:
    cell.childNodes[:] = []
    for name in filter(cell.hasAttribute, _VALUES):
        cell.removeAttribute(name)


def with_ledger(data: bytes, ledger: Ledger) -> bytes:
    """No formula keeps the result that was saved with it, so Calc must work each one out."""
    with zipfile.ZipFile(io.BytesIO(data)) as workbook:
        document, out = _content(workbook), io.BytesIO()
        for cells in _rows(document, "Ledger"):
            if len(cells) > 5 and (entry := ledger.get(_text(cells[0]))):
                for cell in cells[4:6]:
                    _empty(cell)
                cells[4].setAttribute("office:value-type", "float")
                cells[4].setAttribute("office:value", str(entry.amount))
                status = cells[5].appendChild(document.createElement("text:p"))
                status.appendChild(document.createTextNode(entry.status))
        for cell in document.getElementsByTagName("table:table-cell"):
            if cell.hasAttribute("table:formula"):
                _empty(cell)
        with zipfile.ZipFile(out, "w") as changed:
            for name in workbook.namelist():
                changed.writestr(
                    name, document.toxml() if name == _CONTENT else workbook.read(name)
                )
    return out.getvalue()


def statements(workbooks: list[bytes], count: int, seconds: float) -> list[list[float | None]]:
    """Calc runs as nobody, and can read nothing of the grader's."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        files = [folder / f"{number}.ods" for number in range(len(workbooks))]
        for file, data in zip(files, workbooks, strict=True):
            file.write_bytes(data)
        command = [
            "soffice",
            "--headless",
            "--convert-to",
            "ods",
            "--outdir",
            "out",
            *map(str, files),
        ]
        env = {"HOME": name, "PATH": "/usr/bin:/bin", "SAL_USE_VCLPLUGIN": "svp"}
        subprocess.run(
            command,
            cwd=folder,
            env=env,
            user=_NOBODY,
            group=_NOBODY,
            extra_groups=[],
            timeout=seconds,
        )
        return [_amounts(folder / "out" / file.name, count) for file in files]


def _amounts(file: Path, count: int) -> list[float | None]:
    with zipfile.ZipFile(file) as workbook:
        rows = islice(_rows(_content(workbook), "Statement"), 1, 1 + count)
        values = [cells[1].getAttribute("office:value") if cells[1:] else "" for cells in rows]
    return [float(value) if value else None for value in values]
