"""From Docker's description of an image to ours."""

from typing import Any

from appliance.errors import BuildError
from appliance.host import site
from appliance.imaging.image import Config, Python
from appliance.taskspec.fields import resolution
from appliance.taskspec.model import Healthcheck, health_command

_DISPLAY_LABEL, _DESKTOP_LABEL = "ale.display", "ale.desktop"
_NANOSECONDS = {
    "interval_sec": "Interval",
    "timeout_sec": "Timeout",
    "start_period_sec": "StartPeriod",
    "start_interval_sec": "StartInterval",
}


def read_config(docker: dict[str, Any], python: list[str]) -> Config:
    variables = (entry.partition("=") for entry in docker.get("Env") or ())
    labels = docker.get("Labels") or {}
    try:
        display = resolution(labels[_DISPLAY_LABEL]) if labels.get(_DISPLAY_LABEL) else None
    except ValueError as error:
        raise BuildError(f"the label {_DISPLAY_LABEL} {error}") from None
    return Config(
        env={name: value for name, _, value in variables if value != site.CA_IN_GUEST},
        workdir=docker.get("WorkingDir") or None,
        user=docker.get("User") or None,
        entrypoint=docker.get("Entrypoint") or (),
        command=docker.get("Cmd") or (),
        healthcheck=_healthcheck(docker.get("Healthcheck") or {}),
        python=Python(program=python[0], site_packages=python[1]) if python else None,
        display=display,
        desktop=("sh", "-c", start) if display and (start := labels.get(_DESKTOP_LABEL)) else None,
    )


def _healthcheck(docker: dict[str, Any]) -> Healthcheck:
    timing = {ours: docker[key] / 1e9 for ours, key in _NANOSECONDS.items() if docker.get(key)}
    argv = health_command(docker.get("Test") or ["NONE"])
    return Healthcheck(argv, **timing, retries=docker.get("Retries") or Healthcheck.retries)
