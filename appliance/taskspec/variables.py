"""`${NAME}` in a task's files. It reads only the variables that the operator passed with --env."""

import re
from collections.abc import Callable, Mapping

_WHOLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>.*))?\}", re.DOTALL)
_EMBEDDED = re.compile(r"\$\{\w+(?::-[^}]*)?\}")
_SHELL_LIKE = re.compile(
    r"\$(?:\$|(?P<bare>[A-Za-z_]\w*)"
    r"|\{(?P<name>\w+)(?:(?P<colon>:?)(?P<sign>[-+?])(?P<word>(?:[^{}]|\{[^{}]*\})*))?\})"
)


class Passed:
    """It remembers what was asked for in vain, so that all of that can be named at once."""

    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self.values = values or {}
        self.missing: set[str] = set()

    def lack(self, name: str) -> str:
        self.missing.add(name)
        return f"${{{name}}}"

    def expand(self, table: Mapping[str, str]) -> dict[str, str]:
        """Only a value that is one whole reference is read."""
        return {name: self._whole(value) for name, value in table.items()}

    def expand_within(self, text: str) -> str:
        return _EMBEDDED.sub(lambda reference: self._whole(reference[0]), text)

    def _whole(self, value: str) -> str:
        if not (reference := _WHOLE.fullmatch(value)):
            return value
        found: str | None = self.values.get(reference["name"]) or reference["default"]
        return self.lack(reference["name"]) if found is None else found


def interpolate(text: str, values: Mapping[str, str], if_unset: Callable[[str], str]) -> str:
    """As Compose files and Dockerfiles do it."""

    def replace(match: re.Match[str]) -> str:
        if not (name := match["bare"] or match["name"]):
            return "$"
        is_set = name in values and bool(values[name] or not match["colon"])
        if match["sign"] == ("+" if is_set else "-"):
            return interpolate(match["word"], values, if_unset)
        if is_set:
            return values[name]
        return "" if match["sign"] == "+" else if_unset(name)

    return _SHELL_LIKE.sub(replace, text)
