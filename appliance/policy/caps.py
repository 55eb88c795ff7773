"""The site file: root's caps on every policy and flag, and the groups that may watch and steer."""

import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from appliance import digests
from appliance.documents import Table, Toml, explain
from appliance.errors import AleError, HostError, InvalidFileError, RefusedError

FILE = Path("/etc/ale/site.toml")
VARIABLE = "ALE_SITE_FILE"
"""Names a further file, whose caps hold as well. Nothing lifts those of FILE."""

Model = TypeVar("Model", bound=BaseModel)

_OWN_TABLES = ("format", "flags", "operators")


class Flags(Table):
    """None is no cap."""

    allow_emulation: bool = True
    stand_ins: bool = True
    own_harnesses: bool = True
    env: list[str] | None = None
    model_servers: list[str] | None = None


class Operators(Table):
    watch_group: str | None = None
    steer_group: str | None = None


class _Own(Table):
    format: Literal[1]
    flags: Flags = Flags()
    operators: Operators = Operators()


class Site:
    def __init__(self, path: Path) -> None:
        self._toml = toml = Toml(path)
        self.path = path
        self.digest = digests.of_file(path)
        self._caps = {name: table for name, table in toml.data.items() if name not in _OWN_TABLES}
        toml.data = {name: table for name, table in toml.data.items() if name in _OWN_TABLES}
        own = toml.parse(_Own)
        self.flags, self.operators = own.flags, own.operators

    def capped(self, rules: Model) -> Model:
        """The lesser of each number, of each list what both have, and false before true."""
        ours, theirs = self._checked(rules).model_dump(), rules.model_dump()
        for table, keys in self._caps.items():
            for key in keys:
                theirs[table][key] = _lesser(theirs[table][key], ours[table][key])
        return rules.model_validate(theirs)

    def sets(self, key: str) -> bool:
        table, _, name = key.partition(".")
        return name in self._caps.get(table, {})

    def require_allowed(self, flag: str, key: str, values: Iterable[str]) -> None:
        table, _, name = key.partition(".")
        allowed = (
            getattr(self.flags, name) if table == "flags" else self._caps.get(table, {}).get(name)
        )
        if allowed is None:
            return
        for value in values:
            if value.lower().rstrip("/") not in [each.lower().rstrip("/") for each in allowed]:
                raise RefusedError(f"{flag} {value} is not in {key} of {self.path}")

    def require_permitted(self, flag: str, name: str) -> None:
        if not getattr(self.flags, name):
            raise RefusedError(f"{flag} is forbidden by flags.{name} of {self.path}")

    def _checked(self, rules: Model) -> Model:
        """The rules with the site's values in place, which holds those to the same types."""
        merged = rules.model_dump()
        for table, keys in self._caps.items():
            merged[table] = merged.get(table, {}) | keys if isinstance(keys, dict) else keys
        try:
            return rules.model_validate(merged)
        except ValidationError as error:
            findings = (
                self._toml.finding(d["loc"], explain(d, type(rules))) for d in error.errors()
            )
            raise InvalidFileError(findings) from None


def _lesser(value: Any, cap: Any) -> Any:
    """Of the two networks that setup may have, "no-network" sorts first."""
    return [each for each in value if each in cap] if isinstance(value, list) else min(value, cap)


def passed_variables(names: Sequence[str] | None) -> dict[str, str]:
    """The only variables of the operator's that a task may read."""
    for site in read_sites() if names else ():
        site.require_allowed("--env", "flags.env", names or ())
    if missing := [name for name in names or () if name not in os.environ]:
        raise AleError(f"--env takes the name of a variable that is set, and {missing[0]} is not")
    return {name: os.environ[name] for name in names or ()}


def read_sites() -> tuple[Site, ...]:
    sites = []
    if os.path.lexists(FILE):
        for place in (FILE.resolve(), FILE.resolve().parent):
            status = place.stat()
            if status.st_uid or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise HostError(f"{place} must be root's, and writable by nobody else")
        sites.append(Site(FILE))
    if further := os.environ.get(VARIABLE):
        sites.append(Site(Path(further)))
    return tuple(sites)
