"""Recipes that take the place of common bases, where no registry can be reached."""

import re
from collections.abc import Callable
from typing import NamedTuple

from appliance.imaging.references import Reference

_SUITES = {"11": "bullseye", "12": "bookworm", "13": "trixie"}
_NEWEST = "trixie"
_SUITE = "|".join(_SUITES.values())
_UBUNTUS = {"20.04": "bullseye", "22.04": "bookworm", "24.04": "trixie"}
_UBUNTU_NAMES = {"focal": "20.04", "jammy": "22.04", "noble": "24.04", "latest": "24.04"}
_PYTHON = r"3\.(?:8|9|1[0-4])"
_NEWEST_PYTHON = "3.14"


class StandIn(NamedTuple):
    recipe: str
    arguments: dict[str, str]

    @property
    def name(self) -> str:
        return "-".join([f"stand-in/{self.recipe}", *filter(None, self.arguments.values())])


def _debian(tag: str) -> StandIn | None:
    if not (
        found := re.fullmatch(rf"(?:(1[123])[.\d]*|({_SUITE})|latest|stable)(-\d+)?(-slim)?", tag)
    ):
        return None
    return StandIn("debian", {"SUITE": found[2] or _SUITES.get(found[1], _NEWEST)})


def _ubuntu(tag: str) -> StandIn | None:
    suite = _UBUNTUS.get(_UBUNTU_NAMES.get(tag.partition("-")[0], tag))
    return StandIn("ubuntu", {"SUITE": suite}) if suite else None


def _python(tag: str) -> StandIn | None:
    parts = rf"(?:(?:({_PYTHON})(?:\.\d+)?|3|latest)-)?(?:(slim)-)?(?:({_SUITE})-)?"
    if not (found := re.fullmatch(parts, f"{tag}-")):
        return None
    version, size, suite = found[1] or _NEWEST_PYTHON, found[2] or "full", found[3] or _NEWEST
    return StandIn("python", {"VERSION": version, "SIZE": size, "SUITE": suite})


def _uv(tag: str) -> StandIn | None:
    parts = (
        rf"(?:(\d+\.\d+(?:\.\d+)?)-|latest-)?(?:python({_PYTHON})-)?(?:({_SUITE}|debian)-(slim-)?)?"
    )
    if not (found := re.fullmatch(parts, f"{tag}-")):
        return None
    version, python, suite = found[1] or "", found[2], (found[3] or "").replace("debian", _NEWEST)
    if not suite:
        return StandIn("uv", {"VERSION": version})
    base = f"python:{python}-{found[4] or ''}{suite}" if python else f"debian:{suite}"
    return StandIn("uv-on", {"VERSION": version, "BASE": base})


def _terminal_bench(base: str) -> Callable[[str], StandIn]:
    return lambda _: StandIn("terminal-bench", {"BASE": base})


_BY_PATH: dict[str, Callable[[str], StandIn | None]] = {
    "debian": _debian,
    "ubuntu": _ubuntu,
    "python": _python,
    "ghcr.io/astral-sh/uv": _uv,
    "ghcr.io/laude-institute/t-bench/ubuntu-24-04": _terminal_bench("ubuntu:24.04"),
    "ghcr.io/laude-institute/t-bench/python-3-13": _terminal_bench("python:3.13-slim-bookworm"),
    "ghcr.io/agentslastexam/container-ubuntu22-base": lambda _: StandIn("ale-ubuntu22", {}),
}


def stand_in_for(reference: Reference) -> StandIn | None:
    choose = _BY_PATH.get(reference.path)
    return choose(reference.tag) if choose else None
