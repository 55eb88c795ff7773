"""Base images: pulled from a registry on loopback, loaded from archives, or stood in for."""

import asyncio
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from appliance.imaging import recipes
from appliance.imaging.buildah import Buildah, tag
from appliance.imaging.library import Library
from appliance.imaging.references import Reference
from appliance.imaging.stand_ins import stand_in_for
from appliance.limits import MIB
from tests.harbor.tasks import SMALL
from tests.rig import quietly
from tests.vm.conftest import wait_until

ROBOTICS = """
    FROM ghcr.io/agentslastexam/container-ubuntu22-base:0.1.1@sha256:0123abcd
    COPY --from=ghcr.io/astral-sh/uv:0.11 /uv /usr/local/bin/uv
    ENV UV_PYTHON_INSTALL_DIR=/opt/uv-python UV_PROJECT_ENVIRONMENT=/opt/venv \\
        VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH MPLBACKEND=Agg
    RUN apt-get update && apt-get install -y --no-install-recommends libglew2.2 \\
        && rm -rf /var/lib/apt/lists/*
    COPY requirements.txt /tmp/
    RUN uv venv --python 3.12 /opt/venv && uv pip install -r /tmp/requirements.txt \\
        && chmod -R a+rX /opt/venv && install -d -o user -g user /home/user/submission
    RUN python3 -c "import numpy" && runuser -u user -- python3 -c "import numpy"
"""


@pytest.fixture
def push(warm_state):
    """Write `ale-base` to a registry or an archive. Returns the folder that archives are in."""

    async def copy(place, folder):
        async with Library(warm_state).recipe(recipes.BASE, quietly) as image:
            command = ("buildah", "push", "--tls-verify=false", "--compression-level=1")
            await Buildah(warm_state).unshare(*command, tag(image.key), place, out=folder)

    with warm_state.workspace.directory() as folder:
        yield lambda place: asyncio.run(copy(place, folder)) or folder


@pytest.fixture
def registry(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    storage = f"storage: {{filesystem: {{rootdirectory: {tmp_path / 'registry'}}}}}"
    (tmp_path / "registry.yml").write_text(
        f"version: 0.1\n{storage}\nhttp: {{addr: '{address}'}}\n"
    )
    program, log = Path(sys.executable).with_name("docker-registry"), tmp_path / "registry.log"
    with log.open("w") as out:
        server = subprocess.Popen(
            [program, "serve", tmp_path / "registry.yml"], stdout=out, stderr=out
        )
    wait_until(lambda: "listening" in log.read_text())
    server.address = address
    yield server
    server.kill()
    server.wait()


def on(base, more=""):
    return {"environment/Dockerfile": f"FROM {base}\nWORKDIR /app\n{more}"}


def test_a_base_is_pulled_once_and_a_second_task_costs_only_what_it_adds(
    ale, graded, copy_task, registry, push, state_dir
):
    push(f"docker://{(base := f'{registry.address}/lab/base:{secrets.token_hex(4)}')}")
    first = copy_task(on(base, "RUN echo 1 >/one"), name="first")
    refusal = graded("run", first, "--agent", "oracle", "--stand-ins", status=3)
    assert f"no stand-in for {base}" in refusal.cause
    episode = graded("run", first, "--agent", "oracle")
    assert (episode.outcome, episode.lock["image"]["stand_ins"]) == (("completed", 1), [])

    registry.kill()
    second = copy_task(on(base, "RUN head -c 3M /dev/urandom >/two"), name="second")
    built = ale.json("image", "build", first, second)
    assert 3 * MIB < built[1]["size_bytes"] < 4 * MIB
    one, two = (state_dir / "images" / image["id"] / "base.erofs" for image in built)
    assert one.samefile(two)

    lost = graded("run", copy_task(on(f"{registry.address}/other")), "--agent", "nop", status=3)
    assert lost.outcome == ("env_error", None)
    assert all(option in lost.cause for option in ("--stand-ins", "ale image load", "/other"))


@pytest.mark.parametrize("kind", ["docker-archive", "oci-archive"])
def test_a_base_is_loaded_from_an_archive(ale, harbor, copy_task, push, kind):
    name = f"registry.invalid/lab/{kind}:{secrets.token_hex(4)}"
    archive = (push(f"{kind}:base.tar:{name}") / "base.tar").rename(ale.cwd / "a base: é.tar")
    assert name in [image["name"] for image in ale.json("image", "load", archive)]
    task = copy_task({"task.toml": f'{SMALL}docker_image = "{name}"\nworkdir = "/app"'})
    episode = harbor(task)
    assert (episode.outcome, episode.lock["image"]["stand_ins"]) == (("completed", 1), [])
    assert list(episode.lock["image"]["base_materials"]) == [name]


def test_what_is_no_archive_is_refused(ale):
    (ale.cwd / "notes.tar").write_text("notes")
    assert "neither an OCI archive nor" in ale("image", "load", "notes.tar", status=3).stderr


def test_a_prebuilt_image_that_is_not_here_is_rebuilt_from_its_dockerfile(harbor, copy_task):
    episode = harbor(copy_task({"task.toml": f'{SMALL}docker_image = "registry.invalid/task:1"'}))
    assert episode.outcome == ("completed", 1)
    assert episode.lock["image"]["stand_ins"] == ["registry.invalid/task:1", "ubuntu:24.04"]


@pytest.mark.slow
def test_a_dockerfile_of_the_robotics_benchmarks_shape_builds_and_grades(harbor, make_task):
    check = (
        "import sys, numpy, ale_verify; ale_verify.write({'reward': sys.version_info.minor / 12})"
    )
    files = {"environment/Dockerfile": ROBOTICS, "environment/requirements.txt": "numpy==2.4.6"}
    episode = harbor(make_task(files | {"tests/test.sh": f'python3 -c "{check}"'}))
    assert episode.outcome == ("completed", 1)


PYTHON = (
    'python -c \'import sys; assert sys.version.startswith("{}.") and sys.prefix == "/usr/local"\''
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "check"),
    [
        (
            "debian:bullseye-slim",
            "apt-get update && apt-get install -y jq && grep ^11 /etc/debian_version",
        ),
        ("ubuntu:22.04", "apt-get update && apt-get install -y curl && ! command -v python3"),
        (
            "python:3.13-slim-bookworm",
            PYTHON.format("3.13") + " && pip install pytest && /usr/local/bin/pytest --version",
        ),
        (
            "python:3.11",
            PYTHON.format("3.11")
            + " && pip install --no-binary :all: markupsafe==2.1.5"
            + " && python -c 'import markupsafe._speedups'",
        ),
        ("ghcr.io/laude-institute/t-bench/ubuntu-24-04:20250624", "tmux -V && asciinema --version"),
        (
            "ghcr.io/laude-institute/t-bench/python-3-13:20250620",
            PYTHON.format("3.13") + " && tmux -V",
        ),
        (
            "ghcr.io/astral-sh/uv:0.9.7-python3.12-trixie-slim",
            "uv -V | grep 0.9.7 && uv pip install --system six",
        ),
    ],
)
def test_a_stand_in_does_what_tasks_expect_of_its_base(ale, copy_task, base, check):
    assert stand_in_for(Reference.parse(base))
    (image,) = ale.json("image", "build", copy_task(on(base, f"RUN {check}")), "--stand-ins")
    assert image["stand_ins"] == [base]
