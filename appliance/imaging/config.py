"""From Docker's description of an image to ours."""

import re
from typing import Any

from appliance.errors import BuildError
from appliance.host import site
from appliance.imaging.image import Config, Python
from appliance.taskspec.model import Healthcheck, health_command

_DISPLAY_LABEL = "ale.display"
_NANOSECONDS = {
    "interval_sec": "Interval",
    "timeout_sec": "Timeout",
    "start_period_sec": "StartPeriod",
    "start_interval_sec": "StartInterval",
}


def read_config(docker: dict[str, Any], python: list[str]) -> Config:
    variables = (entry.partition("=") for entry in docker.get("Env") or ())
    return Config(
        env={name: value for name, _, value in variables if value != site.CA_IN_GUEST},
        workdir=docker.get("WorkingDir") or None,
        user=docker.get("User") or None,
        entrypoint=docker.get("Entrypoint") or (),
        command=docker.get("Cmd") or (),
        healthcheck=_healthcheck(docker.get("Healthcheck") or {}),
        python=Python(program=python[0], site_packages=python[1]) if python else None,
        display=_display((docker.get("Labels") or {}).get(_DISPLAY_LABEL)),
    )


def _healthcheck(docker: dict[str, Any]) -> Healthcheck:
    timing = {ours: docker[key] / 1e9 for ours, key in _NANOSECONDS.items() if docker.get(key)}
    argv = health_command(docker.get("Test") or ["NONE"])
    return Healthcheck(argv, **timing, retries=docker.get("Retries") or Healthcheck.retries)


def _display(label: str | None) -> tuple[int, int] | None:
    if not label:
        return None
    if size := re.fullmatch(r"(\d{3,4})x(\d{3,4})", label.strip().lower()):
        width, height = int(size[1]), int(size[2])
        if 320 <= width <= 3840 and 200 <= height <= 2160:
            return width, height
    raise BuildError(f"the label {_DISPLAY_LABEL} must be from 320x200 to 3840x2160, not {label!r}")
