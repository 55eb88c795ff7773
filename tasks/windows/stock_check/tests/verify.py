import codecs
import csv
import os
from contextlib import suppress

from ale_verify import EvidenceError, write
from ale_verify.files import read_bytes

WANTED = {("bolt m6", "35"), ("flange ø40", "3"), ("gasket", "17"), ("spring", "6")}

found = set()
with suppress(EvidenceError, csv.Error):
    data = read_bytes(f"{os.environ['ALE_HOME']}/Documents/reorder.csv")
    # Windows PowerShell's own `>` writes UTF-16.
    text = data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig", "replace")
    rows = (tuple(cell.strip().lower() for cell in row) for row in csv.reader(text.splitlines()))
    found = {row for row in rows if any(row)} - {("part", "quantity")}
write({"reward": len(found & WANTED) / len(found | WANTED)})
