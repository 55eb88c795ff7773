"""A conversation that stays within the model's context, however long the task is."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from appliance.errors import CallError
from appliance.harnesses.base import Session
from appliance.records.dialogue import Picture, Reply, Tool, ToolResult, text_of

_ASSUMED_TOKENS = 128_000
_FULL_AT = 0.75
_CHARS_PER_TOKEN = 3
_LONGEST_RESULT = 32_000
_SHORTEST_RESULT = 200
_MOST_PICTURES = 60
"""In one conversation. Providers refuse a request with 100, however long its context may be."""
_OVERFLOW = re.compile(
    r"context|too (long|large|many tokens)|maximum number of tokens", re.IGNORECASE
)

_SUMMARISE = """\
Your context is nearly full, and will be cleared. Call no tool. Write the notes that you need in \
order to go on: what is done, what you have learned, which files matter, and what is left."""
_RESUME = """\
{instruction}

You have already worked on this, and your context was cleared. Your notes:
{notes}

Your last tool calls:
{calls}"""


class Context:
    """Near the limit, the model writes notes and starts afresh from those and the instruction."""

    def __init__(self, session: Session, system: str, tools: Sequence[Tool]) -> None:
        self._session = session
        self._setting = system, tools
        self._limit = session.model.context_tokens or _ASSUMED_TOKENS
        self._sees_pictures = True
        self._recent_calls: deque[str] = deque(maxlen=8)
        self._open(session.task.instruction)

    def _open(self, opening: str) -> None:
        self._conversation = self._session.converse(*self._setting)
        self._results: list[ToolResult] = []
        self._room = self._used = self._accepted = self._pictures = 0
        self.say(opening)

    def say(self, text: str) -> None:
        self._conversation.say(text)
        self._used += len(text) // _CHARS_PER_TOKEN

    def answer(self, results: Sequence[ToolResult], most_chars: int | None = None) -> None:
        """Together they take at most an eighth of the context."""
        self._room = most_chars or self._limit * _CHARS_PER_TOKEN // 8
        each = min(max(self._room // len(results), _SHORTEST_RESULT), _LONGEST_RESULT)
        self._results = [self._fitted(result, each) for result in results]
        self._conversation.answer(self._results)
        self._used += self._result_chars // _CHARS_PER_TOKEN
        self._pictures += sum(len(result.content) - 1 for result in self._results)

    async def reply(self) -> Reply:
        is_full = self._used > self._limit * _FULL_AT or self._pictures > _MOST_PICTURES
        if is_full and self._conversation.replies > 1:
            self.say(_SUMMARISE)
            notes = (await self._ask()).text or "(none)"
            instruction, calls = self._session.task.instruction, "\n".join(self._recent_calls)
            self._open(_RESUME.format(instruction=instruction, notes=notes, calls=calls))
        reply = await self._ask()
        self._recent_calls += (f"{call.name} {call.arguments!s:.200}" for call in reply.tool_calls)
        return reply

    async def _ask(self) -> Reply:
        while True:
            try:
                reply = await self._conversation.reply()
                break
            except CallError as error:
                if not self._recover(error):
                    raise
        guess = self._used + len(str(reply.items)) // _CHARS_PER_TOKEN
        self._used = reply.tokens.input + reply.tokens.output if reply.tokens else guess
        self._accepted, self._results = self._used, []
        return reply

    def _recover(self, error: CallError) -> bool:
        """Make the request into one that the provider may accept, if there is a way left."""
        if error.status == 413 or _OVERFLOW.search(str(error)):
            self._limit = min(self._limit, max(self._used, self._accepted))
            if (replies := self._conversation.replies) > 1:
                self._conversation.forget(replies // 2)
                return True
            return self._answer_again(self._result_chars // 2)
        if any(isinstance(part, Picture) for result in self._results for part in result.content):
            self._sees_pictures = False
            return self._answer_again(self._room)
        return False

    def _answer_again(self, most_chars: int) -> bool:
        if not self._results or most_chars < _SHORTEST_RESULT * len(self._results):
            return False
        self._conversation.retract()
        self.answer(self._results, most_chars)
        return True

    @property
    def _result_chars(self) -> int:
        return sum(len(text_of(result.content)) for result in self._results)

    def _fitted(self, result: ToolResult, most_chars: int) -> ToolResult:
        text = text_of(result.content)
        pictures = [part for part in result.content if isinstance(part, Picture)]
        if pictures and not self._sees_pictures:
            text, pictures = f"{text}\n[the model did not accept a picture]", []
        if (excess := len(text) - most_chars) > 0:
            half = most_chars // 2
            text = f"{text[:half]}\n[{excess} characters left out]\n{text[-half:]}"
        return replace(result, content=[text or "(no output)", *pictures])
