"""The kinds of value that manifests of every form hold."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

NAME_PART = r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}"

_LABELS = {
    "platform": ("platform", "platforms"),
    "stage": ("stage", "stages"),
    "domain": ("domain", "category"),
    "mode": ("mode",),
    "fixture": ("fixture",),
}


def matching(pattern: str, problem: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} {problem}")
        return value

    return AfterValidator(check)


def _artifact_path(value: str) -> str:
    path = PurePosixPath(value)
    if (
        ".." in re.split(r"[/\\]", value)
        or not path.name
        or "\0" in value
        or value.startswith("//")
    ):
        raise ValueError(f"{value!r} must name a file, folder or glob below /, without '..'")
    if path.parts[:2] in (("/", "dev"), ("/", "proc"), ("/", "sys")):
        raise ValueError(f"{value!r} is not on the machine's disk")
    return str(path)


AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
OrPath = BeforeValidator(lambda value: {"source": value} if isinstance(value, str) else value)

ArtifactPath = Annotated[str, AfterValidator(_artifact_path)]
AbsolutePath = Annotated[str, matching(r"/[^\0]*", "must be an absolute path")]
ImageName = Annotated[str, matching(r"\w[\w./:@-]*", "is not the name of an image")]
McpName = Annotated[
    str, matching(r"[A-Za-z0-9_-]{1,40}", "must be 1 to 40 letters, digits, _ or -")
]
Url = Annotated[str, matching(r"https?://[^\s/]+\S*", "is not an http(s) URL")]
Text = Annotated[str, matching(r"[^\0]*", "holds a NUL character")]
Seconds = Annotated[float, Field(gt=0)]


def resolution(written: str) -> tuple[int, int]:
    if size := re.fullmatch(r"(\d{3,4}) *[x\u00d7] *(\d{3,4})", written.strip().lower()):
        width, height = int(size[1]), int(size[2])
        if 320 <= width <= 3840 and 200 <= height <= 2160:
            return width, height
    raise ValueError(f"must be from 320x200 to 3840x2160, not {written!r}")


def labels(metadata: Mapping[str, object]) -> dict[str, list[str]]:
    found = {}
    for label, keys in _LABELS.items():
        value = next(filter(None, map(metadata.get, keys)), [])
        names = value if isinstance(value, list) else [value]
        found[label] = sorted({str(name).strip().lower() for name in names})
    return {label: names for label, names in found.items() if names}
