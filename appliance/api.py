"""The controller's public face, on which the dashboard is built: reading and steering runs."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from appliance.audit import report as audit_report
from appliance.errors import AleError
from appliance.host.state import State
from appliance.records import events, runlock, trajectory
from appliance.records.checks import Report as Verification
from appliance.records.checks import check_episode
from appliance.records.dialogue import Json
from appliance.records.keys import Keyring
from appliance.records.result import Phase
from appliance.records.stored import SCREENS, Stored, TraceReader
from appliance.reports import formats
from appliance.reports.report import context
from appliance.reports.standings import Row, rank
from appliance.runs import remote
from appliance.runs.manifest import read_manifest
from appliance.runs.overview import EpisodeRow, Overview, RunRow
from appliance.runs.remote import Action, screen, steer
from guest_agent.wire import BUNDLE

__all__ = [
    "BUNDLE",
    "SCREENS",
    "Action",
    "AleError",
    "EpisodeRow",
    "HostLoad",
    "Json",
    "Overview",
    "Phase",
    "Row",
    "RunRow",
    "Stored",
    "TraceReader",
    "Verification",
    "audit_lines",
    "audits",
    "events",
    "export",
    "formats",
    "harness_names",
    "host_load",
    "leaderboard",
    "plan",
    "regrade",
    "resume",
    "runlock",
    "screen",
    "shell_command",
    "start",
    "steer",
    "trajectory",
    "verify",
]


class HostLoad(NamedTuple):
    cpu: float
    memory: float
    """Both are from 0 to 1."""
    free_disk_bytes: int


def host_load() -> HostLoad:
    """The processors' load is that since the last call."""
    import psutil

    state = State.locate().root
    disk = shutil.disk_usage(next(place for place in (state, *state.parents) if place.exists()))
    return HostLoad(psutil.cpu_percent() / 100, psutil.virtual_memory().percent / 100, disk.free)


def harness_names() -> list[str]:
    from appliance.harnesses.finding import names

    return names()


def leaderboard(overview: Overview, run: str | None = None) -> list[Row]:
    """From the index, and so with no signature checked. `ale report` checks them."""
    records = overview.records(run)
    return rank(records, *context({overview.runs_dir / name for name in {r.run for r in records}}))


def verify(episode: Path) -> Verification:
    return check_episode(episode, Keyring(State.locate().keys).trusted())


def audits(runs_dir: Path) -> list[Path]:
    return audit_report.newest_first(runs_dir)


def audit_lines(folder: Path) -> list[tuple[str, str]]:
    """Each with its outcome, and the verdict last. It raises if the signature does not hold."""
    trusted = Keyring(State.locate().keys).trusted()
    return list(audit_report.lines(audit_report.read(folder, trusted)))


def plan(runs_dir: Path, arguments: Sequence[str]) -> str:
    """What `ale run` would do with these arguments, in a line or two."""
    said = remote.ale("run", f"--runs-dir={runs_dir}", "--dry-run", *arguments)
    return said[said.rfind("\n", 0, said.rfind(" to run")) + 1 :].strip()


def start(runs_dir: Path, arguments: Sequence[str]) -> str:
    """Start a run in the background, and return its name."""
    started = remote.ale("run", f"--runs-dir={runs_dir}", "--detach", "--json", *arguments)
    return str(json.loads(started)["run_id"])


def resume(run: Path) -> None:
    remote.resume(run)


def regrade(episode: Path) -> Json:
    """The new episode's result. It is graded under its run's own policy and variables."""
    options = []
    if plan := read_manifest(episode.parent):
        options += [f"--policy={plan.experiment.policy}"]
        options += [f"--env={name}" for name in plan.experiment.env]
        options += [f"--allow-host={host}" for host in plan.experiment.allow_hosts]
    (result,) = json.loads(remote.ale("regrade", str(episode.resolve()), "--json", *options))[
        "episodes"
    ]
    if not result["rewards"]:
        raise AleError(f"{result['status']}: {result['failure']['message']}")
    return dict(result)


def export(run: Path, arguments: Sequence[str]) -> Json:
    """The bundle's receipt."""
    receipt: Json = json.loads(remote.ale("export", str(run.resolve()), "--json", *arguments))
    return receipt


def shell_command(episode: Path, *, live: bool) -> list[str]:
    """It needs the terminal."""
    return remote.command("shell", str(episode.resolve()), *["--live"] * live)
