"""What a harness is, and what it is given. `docs/harnesses.md` shows how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

from appliance import __version__
from appliance.host.pipes import Pipe
from appliance.records.dialogue import Tool
from appliance.records.runlock import AgentAccount
from appliance.taskspec.model import McpServer, McpTransport, Stage, Step, Task
from appliance.taskspec.systems import FileCall
from appliance.vm.guest import Exit
from appliance.vm.machine import Machine
from guest_agent.wire import LOOPBACK

if TYPE_CHECKING:
    from appliance.network.gateway.conversation import Conversation

FOLDER = "/run/ale-agent"
"""Where `Session.put` puts a harness's files."""

DESKTOP_PORT = 743
DESKTOP_SERVER = McpServer(
    "cua-desktop", url=f"http://{LOOPBACK}:{DESKTOP_PORT}/mcp", transport="streamable-http"
)
"""Where a program finds it during the agent's turn, in a machine that has a desktop."""

ANY_DIALECT = ("openai-chat-completions", "openai-responses", "anthropic", "gemini")


@dataclass(frozen=True)
class Brief:
    """The task, for one turn of the agent's."""

    name: str
    instruction: str
    mcp_servers: tuple[McpServer, ...]
    skills_dir: str | None
    solution: Stage | None
    has_desktop: bool = False

    @classmethod
    def of(cls, task: Task, step: Step, has_desktop: bool = False) -> Self:
        tools = task.mcp_servers, task.skills_dir
        return cls(task.name, step.instruction, *tools, step.solution, has_desktop)


@dataclass(frozen=True)
class ModelAccess:
    """How a program in the machine reaches the model, and what the operator asked of it."""

    name: str
    dialect: str
    url: str
    token: str
    effort: str | None
    max_turns: int | None
    """The gateway enforces it, so that it means the same for every harness."""
    context_tokens: int | None
    has_web: bool
    """Whether the provider's web tools are allowed."""


@dataclass(frozen=True)
class Output(Exit):
    data: bytes
    """Both streams. Of a long output, the start and the end."""
    omitted: int

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


class Files(Protocol):
    """A machine, and its files as the agent's account has them."""

    @property
    def machine(self) -> Machine: ...

    async def on_file(
        self, call: FileCall, path: str, content: bytes | None = None, most_bytes: int = ...
    ) -> bytes:
        """Read, write or list one. Raises ErrandError."""


class Session(Files, Protocol):
    """The agent's turn in a machine. At its deadline or a limit, `act` is cancelled."""

    @property
    def task(self) -> Brief: ...

    @property
    def account(self) -> AgentAccount: ...

    @property
    def model(self) -> ModelAccess: ...

    async def put(self, files: Mapping[str, str]) -> None:
        """Make FOLDER the agent's, holding these texts, by their names below it, and no others."""

    async def run(
        self,
        argv: Sequence[str],
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
    ) -> Exit:
        """Run the agent's own program. If the last one fails, so has the agent."""

    async def shell(
        self,
        script: str,
        timeout_sec: float = 600,
        stdin: bytes | None = None,
        most_bytes: int = 32_000,
    ) -> Output:
        """Run bash, or on Windows PowerShell, as the agent. Its failure is only a tool's."""

    def spawn(self, argv: Sequence[str]) -> AbstractContextManager[Pipe]:
        """Talk to a program that runs as the agent."""

    def connect(self, host: str, port: int) -> AbstractAsyncContextManager[Pipe]:
        """Connect to whatever the agent could: its machine's loopback, or through the proxy."""

    def converse(self, system: str = "", tools: Sequence[Tool] = ()) -> "Conversation":
        """A new conversation with the model, held on the host."""


class Harness(ABC):
    """One instance serves all the episodes of a run, so an episode's state stays in `act`."""

    name: ClassVar[str]
    version: str = __version__
    integrity: str | None = None
    dialects: ClassVar[tuple[str, ...]] = ANY_DIALECT
    """None, if it uses no model."""
    efforts: ClassVar[tuple[str, ...]] = ()
    """The levels that it knows. With none, `--effort` is for the provider to judge."""
    mcp_transports: ClassVar[tuple[McpTransport, ...]] = ("stdio", "streamable-http", "sse")
    bundle: ClassVar[str | None] = None
    least_memory_mb: ClassVar[int] = 0
    """In a smaller machine it would be killed, through no fault of the model's."""
    is_reference: ClassVar[bool] = False
    """A reference solution's deadline is stretched under emulation. An agent's never is."""

    @abstractmethod
    async def act(self, session: Session) -> None: ...
