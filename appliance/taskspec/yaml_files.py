"""YAML files, read within limits, with errors that name the line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from appliance import limits
from appliance.documents import Document, Key, read_text
from appliance.errors import Finding, InvalidFileError

_MERGE = "tag:yaml.org,2002:merge"


class _TextLoader(yaml.CSafeLoader):
    """Compose reads YAML 1.2, in which `no`, `010` and `22:22` are not what PyYAML makes them."""

    yaml_implicit_resolvers = {
        start: [(tag, form) for tag, form in tags if tag.endswith((":null", ":merge"))]
        for start, tags in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


class Yaml(Document):
    def __init__(self, path: Path, *, as_text: bool = False) -> None:
        """`as_text`, every scalar but null is a string."""
        self._text = read_text(path)
        try:
            _require_bounded(self._text)
            self._root = yaml.compose(self._text, yaml.CSafeLoader)
            self._require_unique_keys(path)
            data: Any = yaml.load(self._text, _TextLoader if as_text else yaml.CSafeLoader)
        except (yaml.YAMLError, ValueError) as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
            finding = Finding(path, mark.line + 1 if mark else 1, f"not valid YAML: {problem}")
            raise InvalidFileError([finding]) from None
        if not isinstance(data, dict):
            raise InvalidFileError([Finding(path, 1, "must hold keys and their values")])
        super().__init__(path, data)

    def keys_by_line(self) -> Iterator[tuple[tuple[str, ...], int]]:
        for key, line in _walk(self._root, ()):
            yield tuple(part for part in key if isinstance(part, str)), line

    def _require_unique_keys(self, path: Path) -> None:
        seen = set()
        for key, line in _walk(self._root, ()):
            if key in seen:
                raise InvalidFileError([Finding(path, line, f"{key[-1]} is given twice")])
            seen.add(key)


def _walk(node: yaml.Node | None, above: tuple[str | int, ...]) -> Iterator[tuple[Key, int]]:
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield from _walk(item, (*above, index))
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if key.tag != _MERGE:
                yield (here := (*above, str(key.value))), key.start_mark.line + 1
                yield from _walk(value, here)


def _require_bounded(text: str) -> None:
    """An alias counts as all that it stands for. Nothing is built until this has passed."""
    sizes: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    count = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        size, depth = 1, len(opened)
        if isinstance(event, yaml.AliasEvent):
            size, below = sizes.get(event.anchor, (limits.TREE_ENTRIES, 0))
            depth += below
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = size, _ = 1 + len(event.value) // limits.KIB, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count, depth))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, depth = opened.pop()
            sizes[anchor] = count - start, depth - len(opened) + 1
        if opened:
            opened[-1] = (*opened[-1][:2], max(opened[-1][2], depth))
        if (count := count + size) > limits.TREE_ENTRIES or depth > limits.TREE_DEPTH:
            limit = f"{limits.TREE_ENTRIES} values or {limits.TREE_DEPTH} levels"
            raise ValueError(f"it holds more than {limit}, or an alias with no anchor before it")
