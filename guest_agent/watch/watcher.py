"""Answer for each file that is opened while the grader runs, and note what is the agent's."""

import os
import select
import stat
from contextlib import suppress

from guest_agent.watch import fanotify
from guest_agent.watch.fanotify import Event, Names, Opens
from guest_agent.watch.rules import CODE, Rules, Use, is_below, is_hook
from guest_agent.watch.sides import GRADER, LEFTOVER, Sides
from guest_agent.watch.threads import Thread

_SHELLS = ("bash", "sh", "dash")
_RUNNERS = (*_SHELLS, "python", "pypy", "node", "perl", "ruby", "php", "R", "lua", "java")
_VERDICTS = ("reward", "verification.")
_MOST_NOTED = 20_000


class Watcher:
    def __init__(
        self, rules: Rules, private: list[str], library: list[str], sides: Sides, names: Names
    ) -> None:
        """`private` are the grader's own folders, and `library` those that it was given."""
        self._library = library
        self.uses: dict[str, Use] = {}
        self.rewritten: set[int] = set()
        self.breaches: dict[str, None] = {}
        self._rules, self._private, self._sides, self._names = rules, private, sides, names
        self._granted: dict[str, list[str]] = {}
        self._written_by: dict[int, str] = {}
        self._used: set[int] = set()
        self._agents_names: set[str] = set()
        self._agents_links = {
            status.st_ino for status in map(self._link_at, rules.past.links) if status
        }
        for link in rules.past.links:
            with suppress(OSError):
                target = os.path.realpath(link)
                is_new = is_below(target, private) and not rules.past.in_image(target)
                if is_new and self._link_at(link) and not is_below(link, private):
                    os.stat(target)
                    self._deny(f"the agent's link {link} leads to the grader's own {target}")

    def serve(self, opens: Opens, until: int) -> None:
        watched = [opens.descriptor, self._names.descriptor, until]
        while until not in (ready := select.select(watched, [], [])[0]):
            self._hear_names()
            for event in opens.events() if opens.descriptor in ready else ():
                allow = True
                with suppress(OSError, ValueError):  # its process was killed meanwhile
                    allow = self._hear(event, Thread(self._sides.proc, event.thread))
                opens.answer(event, allow=allow)

    def _hear_names(self) -> None:
        for thread, name in self._names.news():
            if self._sides.of(Thread(self._sides.proc, thread)) != GRADER:
                self._agents_names.add(name)

    def _hear(self, event: Event, thread: Thread) -> bool:
        status, is_exec = os.fstat(event.file), bool(event.kind & fanotify.EXECUTING)
        side = self._sides.of(thread, afresh=is_exec)
        if event.kind & fanotify.WRITTEN:
            self._written_by[status.st_ino] = side
            self.rewritten |= {status.st_ino} & self._used
            return True
        is_changed = status.st_ctime_ns >= self._rules.past.since
        if side == LEFTOVER:
            return True
        path = os.readlink(f"self/fd/{event.file}", dir_fd=self._sides.proc)
        if is_below(path, self._private):
            return self._may_open(path, thread, side)
        if side != GRADER or not (is_changed or is_exec):
            return True
        is_agents = is_changed and self._written_by.get(status.st_ino) != GRADER
        if is_below(path, self._library) and status.st_ino not in self._written_by:
            return True
        return self._may_use(event, thread, path, is_agents)

    def _may_open(self, path: str, thread: Thread, side: str) -> bool:
        if side != GRADER:
            is_given = is_below(path, self._rules.named + self._granted[side])
            is_old = os.stat(path).st_ctime_ns < self._rules.past.since
            is_public = (is_old and not thread.request()[2]) or (is_given and not _is_verdict(path))
            return is_public or self._deny(f"a program of the agent's opened {path}")
        asked = thread.request()[0]
        if asked and asked != path and (link := self._agents_link(asked)):
            breach = f"the agent's link {link} leads to the grader's own {path}"
            return bool(self._rules.past.in_image(path)) or self._deny(breach)
        return True

    def _may_use(self, event: Event, thread: Thread, path: str, is_agents: bool) -> bool:
        is_exec, rules = bool(event.kind & fanotify.EXECUTING), self._rules
        asked, argv, is_writing = thread.request()
        if is_writing:
            return True
        link = None
        if asked and asked != path and os.path.realpath(asked) == path:  # not a program's loader
            link = self._agents_link(asked)
        if link and is_below(link, self._private):
            return self._deny(f"the agent made the grader's own {link} a link to {path}")
        if not (is_agents or link):
            return True
        if is_agents and "/__pycache__/" in path and path.endswith(".pyc"):
            # Python then reads the source, which can be judged.
            return rules.is_work(path) or "python" not in thread.link("exe")
        argv = argv or thread.argv
        if not (how := self._how(asked or path, path, thread, argv, is_exec=is_exec)):
            return True
        if link and link == asked and is_exec:
            place = f"{os.path.realpath(os.path.dirname(link))}/{os.path.basename(link)}"
            self._note(event, os.path.normpath(place), how, path)
        if is_agents:
            self._note(event, path, how, None)
            if how == "program" and rules.is_work(path) and not self._is_tool(path):
                self._set_apart(thread, argv)
        return True

    def _is_tool(self, path: str) -> bool:
        return path in self._rules.named and self._rules.past.had(path)

    def _how(
        self, asked: str, path: str, thread: Thread, argv: list[str], *, is_exec: bool
    ) -> str | None:
        """How a file is being run; None if it is only being read."""
        name, runner = os.path.basename(path), os.path.basename(thread.link("exe"))
        is_runner = runner.startswith(_RUNNERS)
        script = next((word for word in argv[1:] if not word.startswith("-")), None)
        if is_exec or (is_runner and script and thread.whole(script) == asked):
            return "program"
        if is_hook(asked) and (is_runner or asked.startswith("/etc/ld.")):
            return "hook"
        if (is_runner and name.endswith(CODE)) or ".so." in f"{name}." or ".dist-info/" in path:
            return "library"
        is_graders_shell = (
            runner in _SHELLS and script and is_below(thread.whole(script), self._private)
        )
        return (
            "sourced"
            if is_graders_shell and name.endswith(("rc", "env", "profile", ".sh"))
            else None
        )

    def _note(self, event: Event, path: str, how: str, link: str | None) -> None:
        if path not in self.uses and self._rules.concerns(path):
            if len(self.uses) >= _MOST_NOTED:
                raise OverflowError(f"the grader ran more than {_MOST_NOTED} of the agent's files")
            self.uses[path] = Use(path, how, os.dup(event.file), link)
            self._used.add(os.fstat(event.file).st_ino)

    def _set_apart(self, thread: Thread, argv: list[str]) -> None:
        """It, and all that it starts, may open only those grader's files that it was given."""
        variables = dict(entry.partition("=")[::2] for entry in thread.read("environ").split("\0"))
        words = [thread.whole(word.rpartition("=")[2]) for word in argv[1:] if word[-1:].strip("-")]
        told = [
            path
            for path in words + variables.get("PYTHONPATH", "").split(":")
            if is_below(path, self._private)
        ]
        if not any(path.endswith((*CODE, ".sh")) or path in self._private for path in told):
            found = [
                v
                for v in variables.values()
                if is_below(v, self._private) and v not in self._private
            ]
            self._granted[self._sides.set_apart(thread)] = told + found

    def _agents_link(self, path: str) -> str | None:
        self._hear_names()
        while path.strip("/"):
            status = None if path.startswith("/proc/") else self._link_at(path)
            if status and (
                status.st_ino in self._agents_links or os.path.basename(path) in self._agents_names
            ):
                return path
            path = os.path.dirname(path)
        return None

    def _link_at(self, path: str) -> os.stat_result | None:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode) and status.st_ctime_ns >= self._rules.past.since:
                return status
        return None

    def _deny(self, breach: str) -> bool:
        if len(self.breaches) < _MOST_NOTED:
            self.breaches[breach] = None
        return False


def _is_verdict(path: str) -> bool:
    return os.path.basename(path).startswith(_VERDICTS)
