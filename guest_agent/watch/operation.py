"""The job that watches a grader, from before it starts until the host closes the job's input."""

import json
import os

from guest_agent import groups
from guest_agent.taskroot import TaskRoot
from guest_agent.watch.fanotify import Names, Opens
from guest_agent.watch.past import Past
from guest_agent.watch.rules import Rules
from guest_agent.watch.sides import Sides
from guest_agent.watch.watcher import Watcher


def watch(
    root: TaskRoot,
    private: list[str],
    library: list[str],
    work: list[str],
    named: list[str],
    tools: list[str],
    has_input: bool,
) -> None:
    """It prints an empty line once it is watching, and at the end a line of JSON."""
    root.mount_disks_outside()
    past, sides, names = Past(root.layers), Sides(), Names("/scratch")
    groups.leave()
    with open("/proc/sys/kernel/yama/ptrace_scope", "wb") as setting:
        setting.write(b"1")  # a program of the agent's cannot attach to the grader that runs it
    root.enter(*past.layers, sides.proc, sides.groups, names.descriptor, privileged=True)
    rules = Rules(list(map(os.path.realpath, work)), named, tools, past)
    watcher = Watcher(rules, private, library, sides, names)
    opens = Opens(private)
    os.write(1, b"\n")
    watcher.serve(opens, until=0)
    os.close(opens.descriptor)
    root.drop_privileges()
    uses = [
        rules.judge(use, was_rewritten=os.fstat(use.file).st_ino in watcher.rewritten)
        for use in watcher.uses.values()
    ]
    with open(1, "wb", closefd=False) as out:
        out.write(json.dumps({"uses": uses, "breaches": list(watcher.breaches)}).encode())
