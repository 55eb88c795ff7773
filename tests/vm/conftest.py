import asyncio
import json
import os
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
import tomli_w

from appliance import shipped
from appliance.documents import write_atomically
from appliance.errors import InvalidFileError
from appliance.host.state import State
from appliance.imaging.image import Image
from appliance.runs.live import read_live
from appliance.vm import templates
from tests import atif, weakened
from tests.harbor.tasks import STUB_DNS
from tests.humanoid.staging import DATA
from tests.rig import V1, Rig, scratch_state


@pytest.fixture(scope="session")
def warm_state():
    """The tests' own state directory, with the base images and the usual template in it."""
    state = State(scratch_state())

    async def warm():
        async with Rig.open(state) as rig, rig.machine():
            pass

    asyncio.run(warm())
    first_form = {"data": str(V1 / "data"), "images": {"cpu-free-ubuntu": "ale-base"}}
    settings = {"snapshot_quota_mb": 2048, "max_cpus": 64, "seats": {"solver": 2}, "v1": first_form}
    write_atomically(state.root / "settings.toml", tomli_w.dumps(settings).encode())
    return state


@pytest.fixture
def state_dir(warm_state):
    return warm_state.root


@pytest.fixture
def private_state(warm_state):
    """A state directory to damage or empty. Its files are links: replace them, never edit them."""
    state = State(Path(tempfile.mkdtemp(prefix="ale-test-", dir=warm_state.root.parent)))
    for name in ("images", "templates"):
        store = warm_state.store(name)
        store.read_all(lambda entry, name=name: _link(entry, state.directory(name), state))
    yield state
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int((state.runtime / "v/libvirt/libvirtd.pid").read_text()), signal.SIGKILL)
    for folder in (state.runtime, state.meeting_place, state.root):
        shutil.rmtree(folder, ignore_errors=True)


def _link(entry, store, state):
    """A base stays behind, as it is in the shared state's builder."""
    with suppress(InvalidFileError):  # another test has damaged it
        if store.name != "images" or Image.at(entry).record.origin == "built":
            state.account.share(shutil.copytree(entry, store / entry.name, copy_function=os.link))


class Recorded:
    """An episode's folder."""

    def __init__(self, folder):
        self.folder = folder

    def read(self, name):
        return (self.folder / name).read_text()

    @property
    def result(self):
        return json.loads(self.read("result.json"))

    @property
    def lock(self):
        return json.loads(self.read("lock.json"))

    @property
    def outcome(self):
        return self.result["status"], (self.result["rewards"] or {}).get("reward")

    @property
    def cause(self):
        return self.result["failure"]["message"]

    @property
    def flags(self):
        return [flag["code"] for flag in self.result["flags"]]

    @property
    def events(self):
        return self.trace("execution")

    def trace(self, name):
        return [json.loads(line) for line in self.read(f"trace.{name}.jsonl").splitlines()]

    @property
    def trajectory(self):
        """As Harbor's own models read it."""
        return atif.parse(self.read("trajectory.json"))

    @property
    def observations(self):
        steps = [step for step in self.trajectory.steps if step.observation]
        return [result.content for step in steps for result in step.observation.results]

    def assert_signed_and_gone(self, ale):
        ale("lock", "verify", self.folder)
        self.assert_machines_gone()

    def assert_machines_gone(self):
        pids = [event["pid"] for event in self.events if event["kind"] == "machine_started"]
        wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), seconds=10)


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@pytest.fixture
def graded(ale):
    """Call `ale run` or `ale regrade`. Every episode must be signed and leave no machine."""

    def call(*arguments, **options):
        arguments += ("--episode-retries", 0) * (arguments[0] == "run")
        (episode,) = ale.json(*arguments, **options)["episodes"]
        recorded = Recorded(ale.cwd / episode["path"])
        recorded.assert_signed_and_gone(ale)
        if recorded.lock["snapshot"]:
            assert recorded.trajectory.steps[0].source == "user"
        return recorded

    return call


@pytest.fixture
def with_model(graded, model):
    """Run a task with a harness and the scripted model."""

    def run(task, agent, *options, **more):
        arguments = ("--agent", agent, *model.options, "--allow-emulation", *options)
        return graded("run", task, *arguments, **more, **model.variables)

    return run


@pytest.fixture
def scenes(ale):
    if not DATA.exists():
        pytest.skip(f"HumanoidBench's scenes are not in {DATA}")
    ale("assets", "--from", DATA)


@pytest.fixture
def script(tmp_path):
    """The value of --agent for a shell script."""

    def write(text):
        (tmp_path / "agent.sh").write_text(text)
        return f"script:{tmp_path / 'agent.sh'}"

    return write


@pytest.fixture
def weakened_guest(tmp_path, monkeypatch):
    """Machines that this process starts have a guest agent that confines nothing."""
    monkeypatch.setattr(shipped, "GUEST_AGENT", weakened.guest_agent(tmp_path / "guest_agent"))
    monkeypatch.setattr(templates, "_SELF_TEST", templates._SELF_TEST.replace("urandom", "fresh"))


@pytest.fixture
def policy(tmp_path):
    """The default policy with some values changed."""

    def write(**values):
        lines = (shipped.POLICIES / "default.toml").read_text().splitlines()
        keys = [line.partition(" = ")[0] for line in lines]
        changed = [
            f"{k} = {values[k]}" if k in values else v for k, v in zip(keys, lines, strict=True)
        ]
        (tmp_path / "changed.toml").write_text("\n".join(changed))
        return tmp_path / "changed.toml"

    return write


@pytest.fixture
def underway(ale):
    """Start `ale run`, and return it and its episode once a log of that says `started`."""
    processes = []

    def start(*arguments, log="agent.stdout"):
        processes.append(ale.start("run", "--episode-retries", 0, *arguments, "--run-id", "live"))
        logs = f"runs/live/*/logs/{log}"
        found = wait_until(
            lambda: [f for f in ale.cwd.glob(logs) if "\nstarted" in f"\n{f.read_text()}"]
        )
        return processes[-1], Recorded(found[0].parents[1])

    yield start
    for process in processes:
        process.kill()
        process.communicate()


class Detached:
    def __init__(self, folder):
        self.folder = folder

    @property
    def live(self):
        return read_live(self.folder)

    def episode_in(self, phase):
        """The one whose stage is running, once there is one."""

        def is_there(episode):
            has_ended = (self.folder / episode.id / "lock.json").exists()  # the live file lags
            return episode.phase == phase and episode.elapsed_sec is not None and not has_ended

        return wait_until(lambda: next(filter(is_there, self.live.episodes), None))


@pytest.fixture
def detached(ale):
    """Start a run in the background."""
    runs = []

    def start(*arguments, **variables):
        runs.append(
            Detached(ale.cwd / ale.json("run", *arguments, "--detach", **variables)["path"])
        )
        return runs[-1]

    yield start
    for live in filter(None, (run.live for run in runs)):
        os.kill(live.pid, signal.SIGKILL)


@pytest.fixture
def harbor(graded):
    """Run a task that names a public base. Nothing is pulled, and no name is looked up outside."""

    def run(task, agent="oracle", *options, **more):
        return graded("run", task, "--agent", agent, "--stand-ins", *options, **STUB_DNS, **more)

    return run
