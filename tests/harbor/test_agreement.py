"""Our loader and digest beside those of the real package."""

import math

import pytest

from appliance.errors import InvalidFileError
from appliance.taskspec.load import load_task
from tests.harbor import real
from tests.harbor.tasks import FIXTURES, changed

STEP = {"steps/a/instruction.md": "A.", "steps/b/instruction.md": "B.", "instruction.md": None}
LEGAL = {
    "empty": {"task.toml": ""},
    "unknown keys": {"task.toml": "colour = 1\n[agent]\nmax_turns = 3\n[other]\na = 1"},
    "numbers as text": {"task.toml": '[agent]\ntimeout_sec = "12.5"\n[environment]\ncpus = 2.0'},
    "sizes": {"task.toml": '[environment]\nmemory = "1.5g"\nmemory_mb = 1536\nstorage = "524288K"'},
    "both networks": {
        "task.toml": '[environment]\nallow_internet = false\nnetwork_mode = "public"'
    },
    "phase networks": {
        "task.toml": '[agent]\nnetwork_mode = "allowlist"\n[verifier]\nnetwork_mode = "no-network"'
    },
    "http": {
        "task.toml": '[[environment.mcp_servers]]\nname="a"\ntransport="http"\nurl="http://a"'
    },
    "late canary": {"instruction.md": "\n# canary\nText\n<!-- canary -->\n"},
    "only a canary": {"instruction.md": "  # Canary \n\t<!-- a CANARY --> \n \n\n  indented\n"},
    "caches": {"tests/__pycache__/a.pyc": "1", "environment/a~": "2", "tests/.mypy_cache/a": "3"},
    "own gitignore": {
        ".gitignore": "*.md\n!README.md\ndata/",
        "README.md": "R",
        "tests/data/a": "",
    },
    "digested caches": {".gitignore": "", "environment/__pycache__/a.pyc": "1"},
    "order": {"tests/a-b": "1", "tests/a/b": "2", "tests/A": "3", "tests/é": "4", "stray": "5"},
    "harborignore": {
        ".harborignore": "test.sh",
        "environment/.harborignore": "Dockerfile",
        "tests/.harborignore": "*.log\nout/\n/top",
        "tests/deep/.harborignore": "!keep.log",
        **dict.fromkeys(("tests/a.log", "tests/deep/keep.log", "tests/deep/top", "tests/top"), ""),
        "tests/out/.harborignore": "!b",
        "tests/out/b": "",
    },
    "fresh copy": {"task.toml": '[verifier]\nenvironment_mode="separate"\n[environment]\ncpus=2'},
    "verifier not merged": {
        "task.toml": "[environment]\ncpus = 2\nallow_internet = false\n[verifier.environment]"
    },
    "verifier image": {
        "task.toml": '[verifier.environment]\ndocker_image = "a/b:1"',
        "tests/test.sh": None,
    },
    "shared beside a dockerfile": {"tests/Dockerfile": "FROM scratch"},
    "step fallbacks": {
        **STEP,
        "task.toml": """
            artifacts = ["/a"]
            agent = { timeout_sec = 5, user = 7, network_mode = "no-network" }
            verifier = { timeout_sec = 9, user = "x", environment_mode = "separate" }
            [[steps]]
            name = "a"
            artifacts = ["/b"]
            verifier = { environment_mode = "shared", user = "y" }
            [[steps]]
            name = "b"
            agent = { timeout_sec = 6, network_mode = "public" }
            verifier = { environment = { cpus = 3 } }
        """,
        "steps/a/tests/more": "",
        "steps/b/tests/Dockerfile": "FROM scratch",
    },
}
ILLEGAL = {
    "sizes disagree": {"task.toml": '[environment]\nmemory = "1G"\nmemory_mb = 1000'},
    "size without a unit": {"task.toml": '[environment]\nmemory = "1024"'},
    "hosts without a list": {"task.toml": '[agent]\nallowed_hosts = ["a.example"]'},
    "shared with a table": {"task.toml": '[verifier]\nenvironment_mode="shared"\nenvironment={}'},
    "name": {"task.toml": '[task]\nname = "a/b..c"'},
    "server": {"task.toml": '[[environment.mcp_servers]]\nname = "a"'},
    "artifact": {"task.toml": 'artifacts = [{source = "/a", destination = "../b"}]'},
    "twin steps": {**STEP, "task.toml": '[[steps]]\nname = "a"\n[[steps]]\nname = "A"'},
    "step outside": {"task.toml": '[[steps]]\nname = ".."'},
    "no tests": {"tests/test.sh": None},
    "ignored tests": {"tests/.harborignore": "*.sh"},
    "no instruction": {"instruction.md": None},
}


def machine(environment):
    return {
        "docker_image": environment.image.reference,
        "cpus": environment.cpus,
        "memory_mb": environment.memory_mb,
        "storage_mb": environment.storage_mb,
        "workdir": environment.workdir,
        "build_timeout_sec": environment.image.timeout_sec,
    }


def turn(step):
    grading, seconds = step.grading, step.agent_timeout_sec
    networks = step.agent_network, grading.network
    return {
        "name": step.name,
        "instruction": step.instruction,
        "users": [step.agent_user, grading.user],
        "timeouts": [None if seconds == math.inf else seconds, grading.timeout_sec],
        "networks": [[n.mode, [host.rstrip(".") for host in n.allowed_hosts]] for n in networks],
        "mode": grading.mode,
        "verifier": machine(grading.environment) if grading.mode == "separate" else None,
        "tests": list(grading.tests.files),
        "artifacts": [
            each.source for each in step.artifacts if not each.source.startswith("/logs")
        ],
    }


def ours(folder):
    task = load_task(folder)
    return {
        "name": task.name,
        "digest": task.harbor_digest,
        "machine": machine(task.environment),
        "servers": [[server.name, server.transport, server.url] for server in task.mcp_servers],
        "steps": list(map(turn, task.steps)),
    }


@pytest.fixture(scope="module")
def read_by_harbor(tmp_path_factory):
    home = tmp_path_factory.mktemp("harbor")
    folders = {folder.name: folder for folder in FIXTURES.iterdir()}
    folders |= {name: changed(home / name, files) for name, files in (LEGAL | ILLEGAL).items()}
    folders["links"] = changed(home / "links", {"environment/data/a": "1"})
    (home / "links/tests/shared").symlink_to("../environment/data/a")
    (home / "links/environment/dangling").symlink_to("/no/such/file")
    described = real.describe(folders.values(), home)
    return {name: pair for name, *pair in zip(folders, folders.values(), described, strict=True)}


@pytest.mark.parametrize("name", [*sorted(f.name for f in FIXTURES.iterdir()), *LEGAL, "links"])
def test_a_task_and_its_digest_are_what_harbor_makes_of_them(read_by_harbor, name):
    folder, theirs = read_by_harbor[name]
    for each in filter(None, [theirs["machine"], *(step["verifier"] for step in theirs["steps"])]):
        each["cpus"] = each["cpus"] or 1  # Harbor sets no limit, and a machine must have a size
        each["memory_mb"] = each["memory_mb"] or 3840
    assert ours(folder) == theirs


@pytest.mark.parametrize("name", ILLEGAL)
def test_what_harbor_refuses_is_refused(read_by_harbor, name):
    folder, theirs = read_by_harbor[name]
    assert theirs is None
    with pytest.raises(InvalidFileError):
        load_task(folder)
