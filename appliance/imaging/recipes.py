"""The images that come with the appliance."""

import re
from pathlib import Path

from appliance import shipped
from appliance.documents import read_text
from appliance.imaging.stand_ins import StandIn
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree

BASE = "ale-base"
BOOT = "ale-boot"
FOR_WINDOWS = "-windows"
"""Ends the name of a bundle for Windows."""
BOOTSTRAP = "bootstrap.sh"

_BUNDLES = shipped.IMAGES / "bundles"
_VERSION = re.compile(r"^ARG VERSION=(\S+)", re.MULTILINE)


def names() -> list[str]:
    """The recipes of machines, which tasks can build on."""
    return _names_in(shipped.IMAGES)


def bundles() -> list[str]:
    """The recipes of harnesses' programs, and of what they are made with."""
    return _names_in(_BUNDLES)


def _names_in(folder: Path) -> list[str]:
    return sorted(path.parent.name for path in folder.glob("*/Dockerfile"))


def source_of(name: str) -> ImageSource:
    """A bundle for Windows also has the files of that for Linux, such as its lock file."""
    home = _BUNDLES if name in bundles() else shipped.IMAGES
    folders = dict.fromkeys((name.removesuffix(FOR_WINDOWS), name))
    return ImageSource(Tree({n: e for each in folders for n, e in Tree.scan(home / each).items()}))


def source_of_stand_in(stand_in: StandIn) -> ImageSource:
    context = Tree.scan(shipped.IMAGES / "stand-ins" / stand_in.recipe)
    return ImageSource(context, arguments=stand_in.arguments, finds_python=False)


def named_by(written: str) -> str | None:
    """The recipe that a Dockerfile or a manifest means by this name, if any."""
    name = written.removesuffix(":latest")
    return name if name.startswith("ale-") and name in (*names(), *bundles()) else None


def bundled_version(name: str) -> str:
    """The version of the program in a bundle, which its recipe pins."""
    (pin,) = _VERSION.finditer(read_text(_BUNDLES / name / "Dockerfile"))
    return pin[1]
