import asyncio
import inspect
import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from appliance.host.state import VARIABLE
from tests.harbor.tasks import changed
from tests.models.server import ModelServer

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

MODEL_VARIABLES = re.compile(r"ANTHROPIC|CLAUDE|CODEX|GEMINI|GOOGLE|GROK|OPENAI|XAI|_API_KEY")

MANIFEST = """\
schema_version = "1.4+ale.1"
artifacts = {artifacts}

[task]
name = "tests/{name}"

[environment]
memory_mb = 1024
{environment}

[agent]
{agent}

[verifier]
environment_mode = "{mode}"
{verifier}
"""


def pytest_configure():
    for name in filter(MODEL_VARIABLES.search, list(os.environ)):
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Let a test be a coroutine."""
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**arguments), 600))
    return True


@dataclass
class Ale:
    """The real command, in a folder and with a state directory of the test's choosing."""

    cwd: Path
    state: Path

    def start(self, *arguments, program="ale", **variables):
        return subprocess.Popen(
            [Path(sys.executable).with_name(program), *map(str, arguments)],
            cwd=self.cwd,
            env=os.environ | {VARIABLE: str(self.state)} | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *arguments, status=0, **variables):
        with self.start(*arguments, **variables) as process:
            out, err = process.communicate()
        assert process.returncode == status, out + err
        assert "Traceback" not in err or "Traceback" in out, err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture
def state_dir(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def ale(tmp_path, state_dir):
    return Ale(tmp_path, state_dir)


@pytest.fixture
def model():
    """A scripted model server. Give `ale run` its `options` and `variables`."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def make_task(tmp_path):
    """The trivial task, with the given files put in (or, for None, left out)."""
    trivial = Path(__file__).parent / "fixtures/trivial"

    def make(files=None, name="sample", mode="separate", artifacts=("answer.txt",), **tables):
        files = files or {}
        if "environment/Dockerfile" not in files:
            tables["environment"] = f'docker_image = "ale-base"\n{tables.get("environment", "")}'
        tables = {"environment": "", "agent": "", "verifier": ""} | tables
        manifest = MANIFEST.format(name=name, mode=mode, artifacts=json.dumps(artifacts), **tables)
        usual = ("instruction.md", "solution/solve.sh", "tests/test.sh")
        contents = {each: (trivial / each).read_text() for each in usual} | {"task.toml": manifest}
        folder = tmp_path / "my tâches" / name
        for path, text in (contents | files).items():
            if text is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(textwrap.dedent(text))
        return folder

    return make


@pytest.fixture
def copy_task(tmp_path):
    """A changed copy of a fixture in Harbor's form, or of the one named `yaml`."""

    def copy(files=None, fixture="plain", name="sample"):
        return changed(tmp_path / "my tâches" / name, files or {}, fixture)

    return copy
