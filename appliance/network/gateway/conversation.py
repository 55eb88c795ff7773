"""Talk to the model from the host, in whichever dialect it has, through the episode's gateway."""

from collections.abc import Sequence

from appliance.network.dialects.base import Draft
from appliance.network.gateway.gateway import Gateway
from appliance.records.dialogue import Json, Reply, Tool, ToolResult


class Conversation:
    """Add to it with `say` and `answer`, then ask for the model's `reply`."""

    def __init__(
        self, gateway: Gateway, effort: str | None, system: str, tools: Sequence[Tool]
    ) -> None:
        self._gateway = gateway
        self._dialect = gateway.upstream.provider.dialect
        self._effort = effort
        self._system = system
        self._tools = tools
        self._turns: list[list[Json]] = [[]]
        """The opening; then each reply, with what was said in answer to it."""
        self._reply_length = 0

    @property
    def replies(self) -> int:
        return len(self._turns) - 1

    def say(self, text: str) -> None:
        self._turns[-1].append(self._dialect.user_item(text))

    def answer(self, results: Sequence[ToolResult]) -> None:
        """The results of all the last reply's tool calls."""
        self._turns[-1] += self._dialect.result_items(results)

    def retract(self) -> None:
        """Take back what was said since the last reply."""
        del self._turns[-1][self._reply_length :]

    def forget(self, replies: int) -> None:
        """Drop the oldest replies and their answers. The opening stays."""
        del self._turns[1 : 1 + replies]

    async def reply(self, most_output: int | None = None) -> Reply:
        """Raises CallError if the provider refuses the request."""
        history = [item for turn in self._turns for item in turn]
        draft = Draft(history, self._system, self._tools, self._effort, most_output)
        reply = await self._gateway.forward(self._gateway.upstream.compose(draft))
        self._turns.append(list(reply.items))
        self._reply_length = len(reply.items)
        return reply
