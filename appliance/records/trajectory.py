"""`trajectory.json`, in ATIF. It is built on the host, from what passes through the gateway."""

import base64
import binascii
import re
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

from pydantic_core import from_json, to_json

from appliance import digests, limits
from appliance.documents import write_json
from appliance.records.dialogue import Content, Json, Picture, Prompt, Reply, ToolResult, text_of
from appliance.records.events import EventLog, timestamp
from appliance.records.result import Usage
from appliance.records.runlock import AgentIdentity

FILE = "trajectory.json"
OF_STEPS = "logs/trajectories"
SCHEMA = "ATIF-v1.8"

_BLOBS = "blobs"
_PICTURES = {f"image/{kind}": kind for kind in ("gif", "jpeg", "png", "webp")}
_DROPPED = "[dropped: the trajectory has reached the policy's output.trajectory_mb]"
_ENTRY_BYTES = 256
_PUNCTUATION = re.compile(r"[\W_]")


class Trajectory:
    """Each step, and each tool's result, is also recorded as an event when it happens."""

    def __init__(
        self,
        folder: Path,
        agent: AgentIdentity,
        instruction: str,
        events: EventLog,
        most_bytes: int,
    ) -> None:
        self._folder = folder
        self._agent = agent
        self._events = events
        self._room = most_bytes
        self._steps: list[Json] = []
        self.instruct(instruction)

    def instruct(self, instruction: str) -> None:
        """Begin a turn of the agent's. A task of several steps has one for each."""
        self._instruction = instruction.strip()
        self._turn_starts_at = len(self._steps)
        self._heard: set[str] = set()
        self._unanswered: list[tuple[Json, Json]] = []
        self._add({"source": "user", "message": instruction})

    def heard(self, said: Iterable[Prompt | ToolResult], position: int = 0) -> None:
        """What a request tells the model. A request that is repeated adds nothing."""
        for item in said:
            if isinstance(item, ToolResult):
                self._answer(item)
            elif self._room > 0:
                self._prompt(item, position)

    def replied(self, reply: Reply, call_id: str | None = None, cost: float | None = None) -> None:
        """A model's reply or, with no `call_id`, what a harness did without one."""
        number = len(self._steps) + 1
        step: Json = {"source": "agent", "message": self._kept(reply.text), "llm_call_count": 0}
        if reply.tool_calls:
            step["tool_calls"] = [
                {
                    "tool_call_id": call.id or f"call-{number}-{index}",
                    "function_name": call.name,
                    "arguments": self._storable(call.arguments),
                }
                for index, call in enumerate(reply.tool_calls, 1)
            ]
            self._unanswered += [(step, call) for call in step["tool_calls"]]
        if call_id:
            step |= _without_nulls(
                llm_call_count=1,
                model_name=self._agent.model,
                reasoning_effort=self._agent.settings.get("effort"),
                reasoning_content=self._kept(reply.reasoning) or None,
                metrics=_metrics(reply, cost),
                extra={"ale": {"transport_call_ids": [call_id], "stop": reply.stop}},
            )
        self._add(step)

    def write(self, usage: Usage | None, interrupted: bool) -> None:
        totals = {}
        if usage:
            totals = _without_nulls(
                total_prompt_tokens=usage.input_tokens,
                total_completion_tokens=usage.output_tokens,
                total_cached_tokens=usage.cache_read_tokens,
                total_cost_usd=usage.cost_usd,
            )
        cut = "size_limit" if self._room < 0 else "agent_interrupted" if interrupted else None
        document = _without_nulls(
            schema_version=SCHEMA,
            session_id=self._events.episode_id,
            trajectory_id=f"trajectory-{uuid.uuid4().hex}",
            agent=_described(self._agent),
            steps=self._steps,
            final_metrics=totals | {"total_steps": len(self._steps)},
            extra=cut and {"ale": {"incomplete": True, "incomplete_reason": cut}},
        )
        write_json(self._folder / FILE, document)

    def write_turn(self, path: Path) -> None:
        """The latest turn alone, for its grader."""
        own = self._steps[self._turn_starts_at :]
        steps = [step | {"step_id": number} for number, step in enumerate(own, 1)]
        write_json(path, untouched(self._agent, "") | {"steps": steps})

    def _prompt(self, prompt: Prompt, position: int) -> None:
        content = [p for p in prompt.content if isinstance(p, Picture) or self._is_news(p)]
        # Every request repeats its system prompt; a user's words may really be said twice.
        place = position if prompt.source == "user" else None
        identity = digests.of_bytes(repr((place, content)).encode())
        if content and identity not in self._heard and self._fits(_ENTRY_BYTES):
            self._heard.add(identity)
            self._add({"source": prompt.source, "message": self._stored(content)})

    def _is_news(self, text: str) -> bool:
        return text.strip() not in ("", self._instruction)

    def _answer(self, result: ToolResult) -> None:
        for index, (step, call) in enumerate(self._unanswered):
            if _is_answered_by(call, result):
                del self._unanswered[index]
                entry = _without_nulls(
                    source_call_id=call["tool_call_id"],
                    content=self._stored(result.content),
                    extra={"ale": {"is_error": True}} if result.is_error else None,
                )
                step.setdefault("observation", {"results": []})["results"].append(entry)
                self._stream("observation", {"step_id": step["step_id"], **entry})
                return

    def _add(self, step: Json) -> None:
        step |= {"step_id": len(self._steps) + 1, "timestamp": timestamp()}
        self._steps.append(step)
        self._stream("step", step)

    def _stream(self, kind: str, value: Json) -> None:
        fields = {kind: _abridged(value)}
        if self._events.execution.is_full:
            self._events.announce(kind, **fields)
        else:
            self._events.record(kind, **fields)

    def _stored(self, content: Content) -> str | list[Json]:
        if all(isinstance(part, str) for part in content):
            return self._kept(text_of(content))
        return [self._part(part) for part in content if self._fits(_ENTRY_BYTES)] or _DROPPED

    def _part(self, part: str | Picture) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": self._kept(part)}
        try:
            data, suffix = base64.b64decode(part.base64), _PICTURES[part.media_type]
        except (binascii.Error, KeyError, ValueError):
            return {"type": "text", "text": "[a picture that cannot be stored]"}
        name = f"{_BLOBS}/image/sha256-{digests.hex_of(digests.of_bytes(data))}.{suffix}"
        if not (path := self._folder / name).exists():
            if not self._fits(max(len(data), 16 * limits.KIB)):
                return {"type": "text", "text": _DROPPED}
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        return {"type": "image", "source": {"media_type": part.media_type, "path": name}}

    def _storable(self, arguments: Json) -> Json:
        """A model can write 1e999, which is JSON when it is read and not when it is written."""
        text = to_json(arguments, inf_nan_mode="strings")
        return dict(from_json(text)) if self._fits(len(text)) else {}

    def _kept(self, text: str) -> str:
        return text if not text or self._fits(len(text)) else _DROPPED

    def _fits(self, size: int) -> bool:
        self._room -= size
        return self._room >= 0


def untouched(agent: AgentIdentity, instruction: str) -> Json:
    """The trajectory of an agent that did nothing."""
    step = {"step_id": 1, "source": "user", "message": instruction}
    return {"schema_version": SCHEMA, "agent": _described(agent), "steps": [step]}


def words(content: str | list[Json]) -> str:
    """A message or a result, to be read."""
    if isinstance(content, str):
        return content
    return "\n".join(
        part.get("text") or f"[{part['source']['path']}]"
        for part in content
        if part.get("text") != ""
    )


def spelt_out(arguments: Json) -> str:
    """A tool call's arguments, to be read."""
    if len(arguments) == 1:
        return str(*arguments.values())
    return "\n".join(f"{name}: {value}" for name, value in arguments.items())


def copy(episode: Path, target: Path) -> None:
    """Copy an episode's trajectory, and the pictures that it names, into another."""
    for folder in (_BLOBS, OF_STEPS):
        if (episode / folder).exists():
            shutil.copytree(episode / folder, target / folder)
    shutil.copyfile(episode / FILE, target / FILE)


def _described(agent: AgentIdentity) -> Json:
    return _without_nulls(name=agent.harness, version=agent.version, model_name=agent.model)


def _is_answered_by(call: Json, result: ToolResult) -> bool:
    if not result.call_id:
        return bool(call["function_name"] == result.name)
    # OpenClaw sends an id back without its punctuation.
    return _PUNCTUATION.sub("", call["tool_call_id"]) == _PUNCTUATION.sub("", result.call_id[:200])


def _metrics(reply: Reply, cost: float | None) -> Json | None:
    if not (tokens := reply.tokens):
        return None
    return _without_nulls(
        prompt_tokens=tokens.input,
        completion_tokens=tokens.output,
        cached_tokens=tokens.cache_read,
        cost_usd=cost,
    )


def _abridged(value: object) -> object:
    """An event holds the start of each long text. The file holds all of it."""
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_abridged(item) for item in value]
    if isinstance(value, str) and len(value) > limits.EVENT_TEXT_CHARS:
        return value[: limits.EVENT_TEXT_CHARS] + "…"
    return value


def _without_nulls(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
