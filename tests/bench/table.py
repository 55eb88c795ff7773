"""The rows of the table of results."""

import time

HEAD = "| Measure | Appliance | Baseline | Result | Target | |\n|---|---|---|---|---|---|"


def stopwatch(call):
    started = time.monotonic()
    value = call()
    return time.monotonic() - started, value


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.5 else f"{1000 * seconds:.3g} ms"


def row(measure, ours, theirs, result, target="", is_met=None):
    verdict = {True: "met", False: "MISSED", None: ""}[is_met]
    print(f"| {measure} | {ours} | {theirs} | {result} | {target} | {verdict} |", flush=True)


def ratio_row(measure, ours, theirs, target):
    ratio = theirs / ours
    row(measure, duration(ours), duration(theirs), f"{ratio:.1f}x", f"{target}x", ratio >= target)
