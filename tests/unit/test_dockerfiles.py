"""Which images a Dockerfile names, and what stands in for them."""

import pytest

from appliance.errors import BuildError
from appliance.imaging.references import Reference
from appliance.imaging.stand_ins import stand_in_for
from appliance.taskspec.dockerfile import Dockerfile
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree

STAGES = """\
# FROM commented
ARG TAG=1 OTHER
from --platform=$BUILDPLATFORM builder:${TAG} As Build
RUN cat <<EOF >/notes
FROM inside-a-heredoc
EOF
RUN echo '<<NOT' $((1<<3)) \\
  # FROM commented
  FROM continued
FROM ${OTHER:-runtime} AS base
FROM base
COPY --from=build /a /a
COPY --from=0 /b /b
COPY --chown=1 --from=tools:2 /c /c
RUN --mount=type=bind,from=data,target=/d true
"""


@pytest.fixture
def parsed(tmp_path):
    def parse(text, **options):
        (tmp_path / "Dockerfile").write_text(text, "utf-8-sig", newline="\r\n")
        return Dockerfile(ImageSource(Tree.scan(tmp_path), **options))

    return parse


def test_only_images_from_outside_are_found_and_replaced(parsed):
    dockerfile = parsed(STAGES)
    assert dockerfile.images == {"builder:1": 3, "runtime": 10, "tools:2": 14, "data": 15}
    assert dockerfile.base == "runtime"
    text, heredocs = dockerfile.render({name: f"stored/{name}" for name in dockerfile.images})
    assert text.count("stored/") == 4
    assert list(heredocs.values()) == ["cat <<EOF >/notes\nFROM inside-a-heredoc\nEOF\n"]
    assert parsed(STAGES, arguments={"TAG": "9"}, target="build").base == "builder:9"


@pytest.mark.parametrize(
    "text", ["FROM", "FROM --platform=a ", "RUN <<EOF\nopen", "COPY <<A /a\n$B\nA"]
)
def test_what_cannot_be_built_names_its_line(parsed, text):
    with pytest.raises(BuildError, match="line 2 of"):
        parsed(f"FROM scratch\n{text}").render({})


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("ubuntu", "ubuntu-trixie"),
        ("docker.io/library/ubuntu:22.04", "ubuntu-bookworm"),
        ("ubuntu:noble-20250127", "ubuntu-trixie"),
        ("debian:13.0-slim", "debian-trixie"),
        ("debian:bullseye-slim", "debian-bullseye"),
        ("python:3.13-slim-bookworm", "python-3.13-slim-bookworm"),
        ("python:3.11.9", "python-3.11-full-trixie"),
        ("ghcr.io/astral-sh/uv:0.11", "uv-0.11"),
        ("ghcr.io/astral-sh/uv:python3.12-bookworm-slim", "uv-on-python:3.12-slim-bookworm"),
        ("ghcr.io/laude-institute/t-bench/ubuntu-24-04:20250624", "terminal-bench-ubuntu:24.04"),
        ("ghcr.io/agentslastexam/container-ubuntu22-base:0.1.1@sha256:ab12", "ale-ubuntu22"),
        ("python:3.12-alpine", None),
        ("python:2.7", None),
        ("ubuntu:14.04", None),
        ("localhost:5000/ubuntu", None),
    ],
)
def test_a_stand_in_is_for_the_base_that_was_named(written, name):
    found = stand_in_for(Reference.parse(written))
    assert (found and found.name.removeprefix("stand-in/")) == name
