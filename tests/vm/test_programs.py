"""The makers' own programs, in real machines with no network, against the scripted model."""

import mmap
import re
from pathlib import Path

import pytest

from appliance import digests
from tests.harbor.tasks import FIXTURES, STUB_DNS
from tests.models.wire import INPUT, Say

EQUIPPED = Path(__file__).parents[1] / "fixtures/equipped"
TOOLS = (("harbour", "high_water"), ("estuary", "low_water"))
SOLVE = "echo 42 >answer.txt"


def use(tool, namespace=None, **arguments):
    return Say(tool=tool, arguments=arguments, namespace=namespace)


def in_code(call):
    return Say(tool="exec", namespace="functions", arguments=f"text(await tools.{call})")


# For each: its model, its dialect, how that model calls an MCP tool, and how it runs a command.
PROGRAMS = {
    "claude-code": (
        "claude-sonnet-5",
        "anthropic",
        lambda server, tool: [
            use("ToolSearch", query=f"select:mcp__{server}__{tool}"),
            use(f"mcp__{server}__{tool}"),
        ],
        lambda command: use("Bash", command=command),
    ),
    "codex-cli": (
        "gpt-6-sol",
        "openai-responses",
        lambda server, tool: [in_code(f"mcp__{server}__{tool}({{}})")],
        lambda command: in_code(f"exec_command({{cmd: {command!r}}})"),
    ),
    "grok-build": (
        "grok-4.7",
        "openai-responses",
        lambda server, tool: [
            use("search_tool", query=tool),
            use("use_tool", tool_name=f"{server}__{tool}", tool_input={}),
        ],
        lambda command: use("run_terminal_command", command=command, description="Solve it"),
    ),
    "openclaw-cli": (
        "gpt-5.5",
        "openai-responses",
        lambda server, tool: [use("tool_call", id=f"{server}__{tool}", args={})],
        lambda command: use("exec", command=command),
    ),
}
slow = pytest.mark.slow
NO_C_LIBRARY = """
    FROM ale-base AS tools
    RUN apt-get update \\
        && apt-get install --yes --no-install-recommends bash-static busybox-static \\
        && mkdir -p /out/bin /out/etc /out/home/user && mkdir -m 1777 /out/tmp \\
        && chown user /out/home/user && cp /etc/passwd /etc/group /out/etc \\
        && cp /bin/bash-static /out/bin/bash && cp /bin/busybox /out/bin
    FROM scratch
    COPY --from=tools /out/ /
    RUN ["/bin/busybox", "--install", "-s", "/bin"]
"""


@pytest.fixture
def run(with_model, model):
    def run(name, task, *options, with_mcp=False, commands=(SOLVE,), **more):
        model.model, dialect, mcp, shell = PROGRAMS[name]
        model.script += [call for pair in TOOLS * with_mcp for call in mcp(*pair)]
        model.script += map(shell, commands)
        return with_model(task, name, "--dialect", dialect, *options, **more)

    return run


@pytest.mark.parametrize(
    "name", ["claude-code", *(pytest.param(name, marks=slow) for name in list(PROGRAMS)[1:])]
)
def test_a_program_solves_a_task_with_its_effort_servers_and_skills(run, model, name):
    episode = run(name, EQUIPPED, "--effort", "low", with_mcp=True)

    assert episode.outcome == ("completed", 1)
    assert '"effort": "low"' in model.calls[0].text
    assert "tide-tables" in model.calls[0].text
    for heard in ("high_water is 31 dm", "low_water is 11 dm"):
        assert heard in str(episode.observations)
    calls = episode.trace("transport")
    assert {call["disposition"] for call in calls} == {"forwarded"}
    assert episode.trajectory.final_metrics.total_prompt_tokens == INPUT * (len(model.seen) - 1)
    assert episode.result["usage"]["cost_usd"] > 0
    lock = episode.lock
    assert lock["agent"]["integrity"] == lock["bundle"]["prepared_identity"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", lock["agent"]["version"])


@slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_needs_no_c_library_in_the_image_and_stops_at_its_turn_limit(
    run, make_task, model, name
):
    task = make_task({"environment/Dockerfile": NO_C_LIBRARY}, agent="timeout_sec = 1200")
    manifest = task / "task.toml"
    manifest.write_text(manifest.read_text().replace("memory_mb = 1024", "memory_mb = 2048"))
    episode = run(name, task, "--max-turns", 1, commands=[SOLVE, "rm answer.txt"], status=2)
    assert (episode.outcome, len(model.calls)) == (("budget_exceeded", 1), 1)


@slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_works_as_root_in_a_harbor_task_with_a_sidecars_server(
    run, copy_task, model, name
):
    has_sse = name in ("claude-code", "openclaw-cli")
    manifest = (FIXTURES / "compose/task.toml").read_text().replace("768", "1792")
    if has_sse:
        model.script += PROGRAMS[name][2]("shop", "order")
    else:
        manifest = re.sub(r"(?s)\[\[environment.mcp_servers.*?\n\n", "", manifest)
    order = "from urllib.request import urlopen; urlopen('http://shop:8000/orders', b'tea')"
    task = copy_task({"task.toml": manifest}, "compose")
    episode = run(name, task, "--stand-ins", commands=[f'python3 -c "{order}"'], **STUB_DNS)
    assert episode.read("artifacts/0/orders.txt") == f"stock{' nothing' * has_sse} tea\n"


def test_a_machine_too_small_for_a_program_is_refused(ale, make_task, model):
    options = ("--agent", "openclaw-cli", *model.options)
    assert (
        "alone needs 2048" in ale("run", make_task(), *options, status=3, **model.variables).stderr
    )


def holds(path, needle):
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(needle.encode()) >= 0


def test_the_key_is_in_no_snapshot_and_no_record(run, graded, make_task, model, state_dir):
    hoard = "env >hoard; echo $ANTHROPIC_AUTH_TOKEN; sleep 600 &>/dev/null &"
    task = make_task(mode="shared")
    episode = run("claude-code", task, "--keep", "memory", commands=[hoard, SOLVE])

    snapshot = state_dir / "snapshots" / digests.hex_of(episode.lock["snapshot"]["digest"])
    token = re.search(r"ale-[\w-]{32}", episode.observations[0])[0]
    places = [snapshot / "scratch.qcow2", snapshot / "memory", episode.folder / "trajectory.json"]
    assert all(holds(place, token) for place in places), "the search cannot see what is there"
    everything = [*snapshot.iterdir(), *episode.folder.parent.rglob("*")]
    assert [path for path in everything if path.is_file() and holds(path, model.key[:20])] == []
    assert graded("regrade", episode.folder).outcome == ("completed", 1)
