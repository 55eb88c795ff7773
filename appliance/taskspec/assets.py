"""Bulk data that a task declares and does not hold: lists of pinned files, and their store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from appliance.documents import Table, Toml
from appliance.host.state import State
from appliance.taskspec.fields import Url, matching

SUFFIX = ".assets.toml"

_PART = r"(?!\.\.?(?:/|$))[^/\0]+"


class _List(Table):
    format: Literal[1] = 1
    url: Url | None = None
    """Of the folder that has the files."""
    files: dict[
        Annotated[str, matching(rf"{_PART}(?:/{_PART})*", "must be a relative path, without '..'")],
        Annotated[str, matching("[0-9A-Fa-f]{64}", "is not a SHA-256 sum")],
    ]


@dataclass(frozen=True)
class Asset:
    name: str
    sha256: str
    url: str | None
    stored: Path
    """Where it is kept once `ale assets` has checked it."""


def read_list(path: Path) -> list[Asset]:
    listed, store = Toml(path).parse(_List), State.locate().assets
    folder = listed.url and listed.url.removesuffix("/")
    return [
        Asset(name, pinned.lower(), folder and f"{folder}/{quote(name)}", store / pinned.lower())
        for name, pinned in listed.files.items()
    ]
