"""Print what `ale lint` found: each finding or, of many tasks, each kind of finding once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from appliance.cli.output import say
from appliance.errors import Finding
from appliance.runs.survey import Surveyed
from appliance.text import counted, one_line

_MOST_LISTED = 40
_MOST_KINDS = 15
_COLOURS = {"error": "red", "warning": "yellow"}
_FORMS = {"ale": "ALE task.toml", "ale-yaml": "ALE task.yaml", "harbor": "Harbor"}


def print_survey(tasks: list[Surveyed], *, lists_all: bool) -> None:
    findings = [(task, finding) for task in tasks for finding in task.findings]
    if lists_all or len(findings) <= _MOST_LISTED or len(tasks) == 1:
        for _, finding in findings:
            say(one_line(str(finding)), _COLOURS[finding.severity], err=True)
    else:
        for severity, colour in _COLOURS.items():
            own = (
                (_kind(t, f), f"{f.path}:{f.line}") for t, f in findings if f.severity == severity
            )
            _group(f"{severity.capitalize()}s, by kind; --all lists each:", own, colour)
    for title, notes in (
        ("`ale run` would refuse:", ((why, t.path) for t in tasks for why in t.refusals)),
        ("Variables to pass with --env:", ((name, t.path) for t in tasks for name in t.variables)),
        ("Bases to pull, or to load with `ale image load`:", _bases(tasks, has_stand_in=False)),
        (
            "Bases to pull or load, or to replace with --stand-ins:",
            _bases(tasks, has_stand_in=True),
        ),
    ):
        _group(title, notes, None, lists_all)
    if len(forms := Counter(task.form for task in tasks)) > 1:
        say(", ".join(f"{n:,} {_FORMS[form]}" for form, n in forms.most_common()), err=True)
    errors = sum(finding.severity == "error" for _, finding in findings)
    totals = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
    say(f"{'failed' if errors else 'ok'}: {counted(len(tasks), 'task')}, {totals}")


def _kind(task: Surveyed, finding: Finding) -> str:
    is_below = finding.path.is_relative_to(task.path)
    return f"{finding.path.relative_to(task.path) if is_below else finding.path}: {finding.message}"


def _bases(tasks: list[Surveyed], *, has_stand_in: bool) -> Iterable[tuple[str, Path]]:
    return ((name, t.path) for t in tasks for name, has in t.bases.items() if has == has_stand_in)


def _group(
    title: str, notes: Iterable[tuple[str, object]], colour: str | None, lists_all: bool = False
) -> None:
    """A line for each kind of note, the commonest first, with the first place that has it."""
    places = defaultdict(list)
    for kind, place in notes:
        places[kind].append(place)
    if not places:
        return
    say(title, colour, err=True)
    kinds = sorted(places, key=lambda kind: -len(places[kind]))
    for kind in kinds if lists_all else kinds[:_MOST_KINDS]:
        first, *others = places[kind]
        where = ", ".join(map(str, places[kind])) if lists_all else f"{first}{', …' * bool(others)}"
        say(one_line(f"{len(places[kind]):>7,}  {kind}  ({where})"), err=True)
    if not lists_all and (rest := kinds[_MOST_KINDS:]):
        say(f"{'':>7}  and {counted(len(rest), 'rarer kind')}", err=True)
