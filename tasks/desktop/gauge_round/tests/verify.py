import csv
import json
from contextlib import suppress
from pathlib import Path

from ale_verify import EvidenceError, write
from ale_verify.files import read_bytes

WINDOW = 0.02


def readings() -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    with suppress(EvidenceError, csv.Error):
        text = read_bytes("/home/user/round.csv").decode("utf-8-sig", "replace")
        for row in csv.reader(text.splitlines(), skipinitialspace=True):
            with suppress(ValueError, IndexError):
                found.setdefault(row[0].strip().upper(), []).append(float(row[1]))
    return found


given, credit = readings(), {}
for tag, gauge in json.loads(Path("/opt/ale/gauges.json").read_text()).items():
    errors = [abs(value - gauge["value"]) for value in given.get(tag, ())]
    credit[tag] = float(bool(errors) and all(error <= WINDOW * gauge["span"] for error in errors))
write({"reward": sum(credit.values()) / len(credit), "metrics": credit})
