"""The images that come with the appliance, and which of them a Dockerfile stands on."""

import re
from pathlib import Path

from appliance import shipped
from appliance.documents import read_text
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree

BASE = "ale-base"
BOOT = "ale-boot"
BUNDLER = "ale-bundler"
BOOTSTRAP = "bootstrap.sh"

_BUNDLES = shipped.IMAGES / "bundles"
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_VERSION = re.compile(r"^ARG VERSION=(\S+)", re.MULTILINE)
_WORD = re.compile(r"[\w./-]+")


def names() -> list[str]:
    """The recipes of machines, which tasks can build on."""
    return _names_in(shipped.IMAGES)


def bundles() -> list[str]:
    """The recipes of harnesses' programs, and of what they are made with."""
    return _names_in(_BUNDLES)


def _names_in(folder: Path) -> list[str]:
    return sorted(path.parent.name for path in folder.glob("*/Dockerfile"))


def source_of(name: str) -> ImageSource:
    return ImageSource(Tree.scan((_BUNDLES if name in bundles() else shipped.IMAGES) / name))


def bundled_version(name: str) -> str:
    """The version of the program in a bundle, which its recipe pins."""
    (pin,) = _VERSION.finditer(read_text(_BUNDLES / name / "Dockerfile"))
    return pin[1]


def dockerfile_of(source: ImageSource) -> str:
    if source.reference:
        return f"FROM {source.reference}\n"
    return read_text(source.context["Dockerfile"].source)


def named_in(dockerfile: str) -> list[str]:
    """Any mention counts, so that a base chosen through ARG or COPY --from is found too."""
    words = set(_WORD.findall(_COMMENT.sub("", dockerfile)))
    return [name for name in (*names(), BUNDLER) if name in words]
