"""A Dockerfile: the images that it names, and its text as any release of buildah can build it."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from appliance import digests
from appliance.errors import BuildError
from appliance.taskspec.model import ImageSource
from appliance.taskspec.variables import interpolate

HEREDOCS = "ale-heredocs"
"""The name of the build context in which a rendered Dockerfile finds its heredocs."""

_HEREDOC = re.compile(r"""\d*<<(?P<tabs>-?)(?P<quote>["']?)(?P<name>[^\s<"']+)(?P=quote)""")
_WORD = re.compile(r"""(?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*"|'[^']*')+""")
_FLAGS = re.compile(r"(?:--\S+\s*)*")
_FROM_FLAG = re.compile(r"(?<=[-,=]from=)[^\s,]+")
_ONLY_FOR_CACHING = re.compile(r"--link(=\w+)?\s+")
_PLATFORM = {"PLATFORM": "linux/amd64", "OS": "linux", "ARCH": "amd64"}
_BUILT_IN = {side + key: value for side in ("BUILD", "TARGET") for key, value in _PLATFORM.items()}


@dataclass(frozen=True)
class _Heredoc:
    marker: re.Match[str]
    body: str


@dataclass(frozen=True)
class _Instruction:
    line: int
    keyword: str
    flags: str
    text: str
    heredocs: list[_Heredoc] = field(default_factory=list)


class Dockerfile:
    def __init__(self, source: ImageSource) -> None:
        self.images: dict[str, int] = {}
        """Each image from outside, and the line that first names it."""
        self.base: str | None = None
        """The one of them that the result is built on."""
        self._instructions = list(_parse(source.text))
        self._arguments = dict(_BUILT_IN)
        self._stages: dict[str, str | None] = {"scratch": None}
        for each in self._instructions:
            self._read(each, source)
        self.base = self._stages.get((source.target or "").lower(), self.base)

    def render(self, images: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Its text with `images` in the place of those that it names, and its heredocs by name."""
        files: dict[str, str] = {}
        lines = []

        def local(name: str) -> str:
            return images.get(self._expand(name), name)

        for each in self._instructions:
            flags = _ONLY_FOR_CACHING.sub("", _FROM_FLAG.sub(lambda m: local(m[0]), each.flags))
            if each.keyword == "FROM":
                lines.append(
                    " ".join(["FROM", local(each.text.split()[0]), *each.text.split()[1:]])
                )
            elif each.heredocs:
                lines.append((_run if each.keyword == "RUN" else _copy)(each, flags, files))
            elif (
                each.keyword != "VOLUME"
            ):  # buildah would drop later writes to one; Docker does not
                lines.append(f"{each.keyword} {flags}{each.text}")
        return "\n".join([*lines, ""]), files

    def _read(self, each: _Instruction, source: ImageSource) -> None:
        if each.keyword == "ARG" and len(self._stages) == 1:
            self._declare(each.text, source.arguments)
        elif each.keyword == "FROM":
            name, *rest = each.text.split()
            self.base = self._note(name, each.line)
            self._stages[str(len(self._stages) - 1)] = self.base
            self._stages |= dict.fromkeys(map(str.lower, rest[1:]), self.base)
        for name in _FROM_FLAG.findall(each.flags):
            self._note(name, each.line)

    def _declare(self, text: str, given: Mapping[str, str]) -> None:
        with suppress(ValueError):  # buildah will say what is wrong
            for word in shlex.split(text):
                name, has_default, default = word.partition("=")
                if name in given or has_default:
                    self._arguments[name] = given.get(name, self._expand(default))

    def _note(self, written: str, line: int) -> str | None:
        if (name := self._expand(written)).lower() in self._stages or name.isdecimal():
            return self._stages.get(name.lower())
        self.images.setdefault(name, line)
        return name

    def _expand(self, text: str) -> str:
        return interpolate(text, self._arguments, lambda _: "").strip("\"'")


def _parse(text: str) -> Iterator[_Instruction]:
    lines = enumerate(text.split("\n"), 1)
    parts: list[str] = []
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not parts:
            first = number
        parts.append(line.rstrip().removesuffix("\\"))
        if not line.rstrip().endswith("\\"):
            yield _instruction(first, "".join(parts), lines)
            parts.clear()
    if "".join(parts).strip():
        yield _instruction(first, "".join(parts), lines)


def _instruction(line: int, text: str, lines: Iterator[tuple[int, str]]) -> _Instruction:
    keyword, *others = text.split(maxsplit=1)
    keyword, rest = keyword.upper(), "".join(others)
    if (flags := rest[: len(rest) - len(_FLAGS.sub("", rest, 1))]) == rest:
        raise BuildError(f"line {line} of the Dockerfile: nothing follows {keyword:.40}")
    words = _WORD.findall(rest) if "<<" in rest and keyword in ("RUN", "COPY", "ADD") else []
    heredocs = [_heredoc(m, lines, line) for m in map(_HEREDOC.fullmatch, words) if m]
    return _Instruction(line, keyword, flags, rest.removeprefix(flags), heredocs)


def _heredoc(marker: re.Match[str], lines: Iterator[tuple[int, str]], start: int) -> _Heredoc:
    body: list[str] = []
    for _, raw in lines:
        if (line := raw.lstrip("\t") if marker["tabs"] else raw) == marker["name"]:
            return _Heredoc(marker, "".join(body))
        body.append(f"{line}\n")
    raise BuildError(f"line {start} of the Dockerfile: no line closes the heredoc {marker[0]}")


def _keep(text: str, files: dict[str, str], name: str = "script") -> str:
    """Its path names its content, so that a step that is cached is one that has not changed."""
    path = f"{digests.short(digests.of_bytes(text.encode()))}/{name}"
    files[path] = text
    return path


def _run(each: _Instruction, flags: str, files: dict[str, str]) -> str:
    if is_script := each.text.strip() == each.heredocs[0].marker[0]:
        script = each.heredocs[0].body
    else:
        script = each.text + "\n" + "".join(f"{h.body}{h.marker['name']}\n" for h in each.heredocs)
    how = "" if is_script and script.startswith("#!") else ". "
    mount = f"--mount=type=bind,from={HEREDOCS},target=/dev/heredocs"
    return f"RUN {mount} {flags}{how}/dev/heredocs/{_keep(script, files)}"


def _copy(each: _Instruction, flags: str, files: dict[str, str]) -> str:
    text = each.text
    for heredoc in each.heredocs:
        body = heredoc.body
        if not heredoc.marker["quote"]:
            if re.search(r"(?<!\\)\$[A-Za-z_{]", body):
                raise BuildError(
                    f"line {each.line} of the Dockerfile: a heredoc that is copied cannot read "
                    "variables; quote its name, or write it with RUN cat"
                )
            body = re.sub(r"\\([$\\])", r"\1", body)
        text = text.replace(heredoc.marker[0], _keep(body, files, heredoc.marker["name"]), 1)
    mode = "" if "--chmod" in flags else "--chmod=644 "
    return f"COPY --from={HEREDOCS} {mode}{flags}{text}"
