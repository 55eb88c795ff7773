"""`ale lint`: every task's findings, and what a person needs to know before running them all."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from appliance.errors import BuildError, Finding, InvalidFileError
from appliance.imaging import recipes
from appliance.imaging.references import Reference
from appliance.imaging.stand_ins import stand_in_for
from appliance.policy.admission import refusals
from appliance.policy.model import Policy
from appliance.taskspec.dockerfile import Dockerfile
from appliance.taskspec.lint import lint
from appliance.taskspec.load import open_folder
from appliance.taskspec.model import Form, ImageSource
from appliance.taskspec.variables import Passed

_FOR_ONE_PROCESS = 200


@dataclass
class Surveyed:
    path: Path
    form: Form
    findings: list[Finding]
    variables: list[str]
    """Those that it reads, and that have no default."""
    name: str | None = None
    refusals: list[str] = field(default_factory=list)
    bases: dict[str, bool] = field(default_factory=dict)
    """Each image from a registry, and whether something can stand in for it."""


def survey(folders: list[Path], policy: Policy) -> list[Surveyed]:
    look = partial(_look_at, policy)
    if len(folders) <= _FOR_ONE_PROCESS:
        found = list(map(look, folders))
    else:
        from multiprocessing import get_context

        with get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
            found = pool.map(look, folders, chunksize=_FOR_ONE_PROCESS // 4)
    _note_namesakes(found)
    return found


def _look_at(policy: Policy, path: Path) -> Surveyed:
    folder = open_folder(path, Passed())
    tasks = folder.tasks()
    found = Surveyed(path, folder.form, lint(folder), sorted(folder.passed.missing))
    found.refusals = list(dict.fromkeys(why for task in tasks for why in refusals(task, policy)))
    for task in tasks[:1]:
        found.name = task.name
        for source in (each.image for each in task.machines() if not each.image.imported):
            try:
                found.bases |= _bases(source)
            except InvalidFileError as error:
                found.findings += error.findings
            except BuildError as error:
                file = source.context.get(source.dockerfile)
                found.findings.append(Finding(file.source if file else path, 1, str(error)))
    found.findings = sorted(set(found.findings))
    return found


def _bases(source: ImageSource) -> dict[str, bool]:
    if source.reference and source.dockerfile in source.context:
        return {"a prebuilt image with its Dockerfile": True} | _bases(source.as_built)
    named = (Reference.parse(n) for n in Dockerfile(source).images if not recipes.named_by(n))
    return {str(reference): bool(stand_in_for(reference)) for reference in named}


def _note_namesakes(found: list[Surveyed]) -> None:
    first: dict[str, Surveyed] = {}
    for each in found:
        if each.name and (other := first.setdefault(each.name.lower(), each)) is not each:
            each.refusals.append(f"its name is that of another task, so not both: {other.path}")
