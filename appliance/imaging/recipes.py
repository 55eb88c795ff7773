"""The images that come with the appliance, and which of them a Dockerfile stands on."""

import re

from appliance import shipped
from appliance.documents import read_text
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree

BASE = "ale-base"
BOOT = "ale-boot"
BOOTSTRAP = "bootstrap.sh"

_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_WORD = re.compile(r"[\w./-]+")


def names() -> list[str]:
    return sorted(path.parent.name for path in shipped.IMAGES.glob("*/Dockerfile"))


def source_of(name: str) -> ImageSource:
    return ImageSource(Tree.scan(shipped.IMAGES / name))


def dockerfile_of(source: ImageSource) -> str:
    if source.reference:
        return f"FROM {source.reference}\n"
    return read_text(source.context["Dockerfile"].source)


def named_in(dockerfile: str) -> list[str]:
    """Any mention counts, so that a base chosen through ARG or COPY --from is found too."""
    words = set(_WORD.findall(_COMMENT.sub("", dockerfile)))
    return [name for name in names() if name in words]
