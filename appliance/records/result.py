"""`result.json`: how an episode ended."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from appliance.documents import Record

FILE = "result.json"

Phase = Literal["provision", "setup", "agent", "evidence", "verify", "result"]
PhaseOutcome = Literal["succeeded", "failed", "timed_out", "cancelled"]


class Status(StrEnum):
    COMPLETED = "completed"
    TIMEOUT = "timeout"
    BUDGET_EXCEEDED = "budget_exceeded"
    REFUSED = "refused"
    AGENT_ERROR = "agent_error"
    TASK_ERROR = "task_error"
    ENV_ERROR = "env_error"
    CANCELLED = "cancelled"


class Failure(Record):
    status: Status
    error_type: str
    message: str
    phase: Phase | None

    @classmethod
    def of_agent(cls, status: Status, error_type: str, message: str) -> Self:
        return cls(status=status, error_type=error_type, message=message, phase="agent")


class Flag(Record):
    """Something that a reader of the score should know."""

    code: Literal[
        "artifacts_incomplete",
        "connection_failed",
        "grader_failed",
        "guest_unresponsive",
        "provider_error",
        "step_not_started",
        "tampered",
    ]
    message: str


class PhaseSpan(Record):
    phase: Phase
    outcome: PhaseOutcome
    started_at: datetime
    finished_at: datetime
    duration_ms: int


class MachineOutcome(Record):
    roles: list[str]
    requested: Literal["destroy"] = "destroy"
    outcome: Literal["destroyed"] = "destroyed"
    provider: Literal["qemu"] = "qemu"


class Usage(Record):
    """What the model reported. None is unknown, which is never shown as 0."""

    model_calls: int
    turns: int
    input_tokens: int | None
    """With those read from the provider's cache and those written to it."""
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cost_usd: float | None

    @property
    def total_tokens(self) -> int | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


class Result(Record):
    schema_version: Literal[2] = 2
    episode_id: str
    status: Status
    rewards: dict[str, float] | None
    """None for a broken run, which is never a zero."""
    metrics: dict[str, float]
    usage: Usage | None = None
    failure: Failure | None
    flags: list[Flag]
    started_at: datetime
    finished_at: datetime
    phases: list[PhaseSpan]
    sandboxes: list[MachineOutcome]

    @property
    def reward(self) -> float | None:
        return self.rewards["reward"] if self.rewards else None
