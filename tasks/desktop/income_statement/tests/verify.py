import os
import subprocess
import zipfile
import zlib
from xml.parsers.expat import ExpatError

import statement
import workbooks

from ale_verify import EvidenceError, write
from ale_verify.files import read_bytes

WINDOW = 0.5
CALC_SEC = 40 * float(os.environ["ALE_TIME_FACTOR"])
UNREADABLE = (EvidenceError, OSError, KeyError, ValueError, RuntimeError, EOFError, ExpatError)
UNREADABLE_TOO = (zipfile.BadZipFile, zlib.error, subprocess.TimeoutExpired)


def grade() -> dict[str, object]:
    ledgers = [statement.given(), statement.corrected()]
    wanted = [statement.lines(ledger) for ledger in ledgers]
    try:
        data = read_bytes("/home/user/accounts.ods")
        filled = [workbooks.with_ledger(data, ledger) for ledger in ledgers]
        found = workbooks.statements(filled, len(wanted[0]), CALC_SEC)
    except (*UNREADABLE, *UNREADABLE_TOO) as problem:
        return {"reward": 0, "diagnostic": f"the workbook cannot be read: {problem}"}
    as_given, as_corrected = (
        {
            n
            for (n, right), v in zip(w.items(), f, strict=False)
            if v is not None and abs(v - right) <= WINDOW
        }
        for w, f in zip(wanted, found, strict=True)
    )
    credit = {n: ((n in as_given) + (n in as_given & as_corrected)) / 2 for n in wanted[0]}
    return {"reward": sum(credit.values()) / len(credit), "metrics": credit}


write(grade())
