"""`./just soak`: one long run, while its controller, QEMUs and libvirtd are killed at random."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from appliance.host.state import VARIABLE, State
from tests.rig import scratch_state

TASK = Path(__file__).parent / "fixtures/trivial"
MEAN_SEC_BETWEEN_KILLS = 6
MOST_GROWTH = 1.15


class Soak:
    def __init__(self, episodes, folder):
        self.episodes, self.run, self.state = episodes, folder / "soak", State(scratch_state())
        self.random = random.Random(1)
        self.kills = Counter()
        self.samples = []
        """Of the last controller, which lives for the last three fifths of the run."""

    def ale(self, *arguments):
        command = [Path(sys.executable).with_name("ale"), *map(str, arguments)]
        variables = os.environ | {VARIABLE: str(self.state.root)}
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(command, env=variables, **quiet)

    def start(self):
        self.samples = []
        place = ("--runs-dir", self.run.parent, "--run-id", self.run.name)
        options = ("-n", self.episodes, "--concurrency", 3, "--episode-retries", 9)
        return self.ale("run", TASK, "--agent", "oracle", *options, *place)

    def go(self):
        self.ale("run", TASK, "--agent", "nop", "--runs-dir", self.run.parent / "warm").wait()
        process = self.start()
        while (status := process.poll()) != 0:
            assert status in (None, -signal.SIGKILL), f"the controller exited with {status}"
            process = self.start() if status else process
            time.sleep(0.5)
            with suppress(psutil.Error, OSError, IndexError, ValueError):
                controller = psutil.Process(process.pid)
                self.samples.append((controller.memory_info().rss >> 20, controller.num_fds()))
                if self.random.random() < 0.5 / MEAN_SEC_BETWEEN_KILLS:
                    self.kill(process.pid)

    def kill(self, controller):
        home = self.state.runtime / "v/libvirt"
        is_early = len(list(self.run.glob("*/reward.json"))) < 0.4 * self.episodes
        victim = self.random.choice(["qemu", "qemu", "libvirtd", *["controller"] * 2 * is_early])
        pattern = "libvirtd.pid" if victim == "libvirtd" else "qemu/run/??????????.pid"
        pid = int(self.random.choice(list(home.glob(pattern))).read_text())
        if victim == "controller" or psutil.Process(pid).name() in ("bwrap", "libvirtd"):
            os.kill(controller if victim == "controller" else pid, signal.SIGKILL)
            self.kills[victim] += 1

    def findings(self):
        def read(folder, name):
            return json.loads((folder / f"{name}.json").read_text())

        attempts = [(read(f, "lock")["slot"], read(f, "result")) for f in self.run.glob("[!.]*/")]
        scores = Counter(slot for slot, result in attempts if result["rewards"])
        outcomes = Counter((r["status"], (r["rewards"] or {}).get("reward")) for _, r in attempts)
        root = str(self.state.root)
        processes = psutil.process_iter(["name", "cmdline"])
        alive = [
            p for p in processes if "qemu" in p.info["name"] and root in str(p.info["cmdline"])
        ]
        print(f"kills: {dict(self.kills)}\nattempts: {dict(outcomes)}")
        return {
            "lost": self.episodes - len(scores),
            "doubled": sum(count > 1 for count in scores.values()),
            "wrong status": len(attempts) - outcomes["completed", 1] - outcomes["env_error", None],
            "bad signatures": self.ale("lock", "verify", self.run).wait(),
            "left behind": len(alive) + len(list(self.state.workspace.root.iterdir())),
        }

    def growth(self):
        """The median of the second quarter of its life, and that of the last."""
        quarter = len(self.samples) // 4
        for at, name in enumerate(("controller memory, MB", "open files")):
            values = [sample[at] for sample in self.samples]
            early, late = median(values[quarter : 2 * quarter]), median(values[-quarter:])
            print(f"{name}: {early:g}, then {late:g}")
            yield late / early


def main():
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(int(sys.argv[1]), Path(folder))
        soak.go()
        findings = soak.findings()
        print(", ".join(f"{name} {count}" for name, count in findings.items()))
        return max(soak.growth()) > MOST_GROWTH or any(findings.values())


if __name__ == "__main__":
    sys.exit(main())
