"""Everything that can go wrong and be explained. A message names the cause and the next step."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


class AleError(Exception):
    """A failure that is shown to the user as a message, without a traceback."""


@dataclass(frozen=True, order=True)
class Finding:
    """A problem at one place in a file."""

    path: Path
    line: int
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.severity}: {self.message}"


class InvalidFileError(AleError):
    """A file that the user wrote cannot be used."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = sorted(set(findings))
        super().__init__("\n".join(map(str, self.findings)))


class RefusedError(AleError):
    """The request is well formed, but honouring it would break a guarantee or a limit."""


class HostError(AleError):
    """The host, libvirt or QEMU is at fault."""


class BaseImageError(HostError):
    """A base that a task names is not on this host, and cannot be had."""


class ConnectionFailedError(AleError):
    """A grader could not reach a host that it needs."""


class ProviderError(AleError):
    """The model's provider is at fault, or the harness never got an answer from it."""


class TaskError(AleError):
    """The task is at fault."""


class BuildError(TaskError):
    """A task's image did not build."""


class GuestError(AleError):
    """A guest went silent, broke the protocol or could not do what was asked of it."""


class GraderError(TaskError):
    """The verify stage gave no usable verdict."""


class ErrandError(Exception):
    """What a tool or a task's code asked of a machine failed. Only the asker is told."""


class CallError(Exception):
    """A call to a model gave no whole reply. `status` is None if there was no answer at all."""

    def __init__(
        self, status: int | None, message: str, body: bytes = b"", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.body = body
        self.retry_after = retry_after


def innermost(error: BaseException) -> BaseException:
    """What was first raised, out of the groups that tasks wrapped it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
