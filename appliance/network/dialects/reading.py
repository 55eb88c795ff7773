"""Read JSON of any shape without raising: it comes from a guest, or from somebody's server."""

import re
from collections.abc import Callable, Iterator

from pydantic_core import from_json

from appliance.records.dialogue import Content, Json, Picture

_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")
_BLANK_LINE = re.compile(rb"\n\n+")


def parse(data: str | bytes | bytearray) -> object:
    """None if it is not JSON, or is nested too deeply."""
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError:
        return None


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> list[Json]:
    """The objects in a list; or the one object, as several APIs allow in a list's place."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item and isinstance(item, dict)]


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < 1 << 53 else 0


def nested(value: object, *keys: str) -> list[Json]:
    """Every object in `value`, and below it by way of `keys`, level by level."""
    found = tables(value)
    for item in found:  # which grows on the way
        for key in keys:
            if isinstance(below := item.get(key), (dict, list)):
                found += tables(below)
    return found


def arguments(value: object) -> Json:
    """A tool call's arguments. What is not an object is kept as the text that it was."""
    parsed = (parse(value) if value else {}) if isinstance(value, str) else value
    return parsed if isinstance(parsed, dict) else {"input": value} if value else {}


def since_the_model_spoke(items: object, is_the_models: Callable[[Json], bool]) -> list[Json]:
    history = tables(items)
    spoke = (index for index, item in enumerate(history, 1) if is_the_models(item))
    return history[max(spoke, default=0) :]


def openai_content(value: object) -> Content:
    """A string, or the parts of either of OpenAI's dialects."""
    if isinstance(value, str):
        return [value]
    return [
        _picture(url_in(part.get("image_url"))) or text(part.get("text")) for part in tables(value)
    ]


def url_in(value: object) -> str:
    return text(value) or text(table(value).get("url"))


def _picture(url: str) -> Picture | None:
    start = _DATA_URL.match(url)
    return start and Picture(start[1], url[start.end() :])


def events(stream: bytes) -> Iterator[Json]:
    """The JSON objects of a stream of server-sent events."""
    for event in _BLANK_LINE.split(stream.replace(b"\r\n", b"\n")):
        data = b"\n".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:"))
        if found := table(parse(data)):
            yield found
