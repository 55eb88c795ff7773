"""Which hosts a stage tried to reach, and which of them it could not."""

import socket
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address

from appliance.network.reach import DeniedError, UnlistedError
from appliance.taskspec.hosts import Address

_MOST = 10_000
_MOST_NAMED = 3
_NEVER_OUTSIDE = (".local", ".localhost", ".localdomain", ".internal", ".lan", ".arpa")


@dataclass(frozen=True)
class Miss:
    host: str
    port: int | None
    """None if it was only looked up."""
    reason: str
    is_meant: bool
    """Whether the task's author can expect it to fail, wherever the task runs."""


@dataclass
class Attempts:
    _outcomes: dict[tuple[str, int | None], Miss | None] = field(default_factory=dict)

    def note(self, host: str | Address, port: int | None, error: Exception | None = None) -> None:
        """A failure outweighs any success."""
        if len(self._outcomes) < _MOST and not self._outcomes.get(key := (str(host), port)):
            self._outcomes[key] = Miss(*key, why(error), _is_meant(host, error)) if error else None

    @property
    def misses(self) -> list[Miss]:
        return list(filter(None, self._outcomes.values()))

    def include(self, miss: Miss) -> bool:
        return (miss.host, miss.port) in self._outcomes or self.have_failed(miss)

    def have_failed(self, miss: Miss) -> bool:
        return any(self._outcomes.get((miss.host, port)) for port in (miss.port, None))

    def have_reached(self, miss: Miss) -> bool:
        return self.include(miss) and not self.have_failed(miss)


def why(error: Exception) -> str:
    return str(error) or "it did not answer in time"


def describe(misses: list[Miss]) -> str:
    named = [
        f"{miss.host}{f':{miss.port}' if miss.port else ''} ({miss.reason})"
        for miss in misses[:_MOST_NAMED]
    ]
    more = len(misses) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "")


def _is_meant(host: str | Address, error: Exception) -> bool:
    if isinstance(host, IPv4Address | IPv6Address):
        return isinstance(error, DeniedError)
    is_local = "." not in host or host.endswith(_NEVER_OUTSIDE)
    return isinstance(error, UnlistedError) or (is_local and isinstance(error, socket.gaierror))
