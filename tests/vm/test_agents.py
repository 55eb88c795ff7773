"""Episodes with a model: the built-in harness, a lab's own, and how each can end."""

import asyncio
import base64
import shutil
import socket
import threading
from pathlib import Path

import pytest

from appliance import shipped
from appliance.harnesses.base import ANY_DIALECT
from appliance.vm import accelerator
from tests.models.server import KEY_VARIABLE, MODEL, Fail, Stream
from tests.models.wire import INPUT, OUTPUT, Say
from tests.vm.conftest import Recorded, wait_until

EQUIPPED = Path(__file__).parents[1] / "fixtures/equipped"
EXAMPLE = shipped.ROOT / "docs/examples/one_shot.py"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
EFFORTS = {
    "anthropic": '"output_config": {"effort": "high"}',
    "openai-responses": '"reasoning": {"effort": "high"}',
    "openai-chat-completions": '"reasoning_effort": "high"',
    "gemini": '"thinkingLevel": "HIGH"',
}


def use(tool, **arguments):
    return Say(tool=tool, arguments=arguments)


def shell(command, **more):
    return use("shell", command=command, **more)


SOLVE = shell("echo 42 >answer.txt")
DRAW = shell(f"base64 -d >plot.png <<<{base64.b64encode(PNG).decode()}")


@pytest.mark.parametrize("dialect", ANY_DIALECT)
def test_builtin_solves_a_task_in_every_dialect(with_model, make_task, model, dialect):
    model.script += [
        Say(
            "First a draft.",
            "write_file",
            {"path": "~/a b/é.txt", "content": "41\n"},
            thought="Hm.",
        ),
        use("edit_file", path="a b/é.txt", old="41", new="42"),
        DRAW,
        use("read_file", path="plot.png"),
        shell("cp a*/*.txt answer.txt; whoami; exit 3"),
    ]
    episode = with_model(make_task(), "builtin", "--dialect", dialect, "--effort", "High")

    assert episode.outcome == ("completed", 1)
    assert all(EFFORTS[dialect] in seen.text for seen in model.seen)
    assert "Hm." in model.calls[-1].text
    assert base64.b64encode(PNG).decode() in model.calls[-1].text
    assert episode.observations[-1] == "user\n\n[exit status 3]"
    assert [file.read_bytes() for file in episode.folder.glob("blobs/image/*.png")] == [PNG]
    totals, usage = episode.trajectory.final_metrics, episode.result["usage"]
    assert (totals.total_prompt_tokens, totals.total_completion_tokens) == (6 * INPUT, 6 * OUTPUT)
    assert (usage["model_calls"], usage["turns"], usage["cost_usd"]) == (6, 5, None)
    assert (episode.lock["agent"]["model"], episode.lock["gateway"]["dialect"]) == (MODEL, dialect)


def test_builtin_gets_a_tasks_mcp_servers_and_skills(with_model, model):
    model.script += [use("harbour__high_water"), use("estuary__low_water"), SOLVE]
    episode = with_model(EQUIPPED, "builtin")
    assert episode.observations[:2] == ["high_water is 31 dm", "low_water is 11 dm"]
    assert "/opt/skills/tide-tables/SKILL.md" in model.calls[0].text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('skills_dir = "/opt/none"', "skills_dir cannot be read"),
        (
            'mcp_servers = [{name = "gone", transport = "stdio", command = "none"}]',
            "gone did not start",
        ),
        ('mcp_servers = [{name = "far", transport = "http", url = "http://lab/"}]', "no network"),
    ],
    ids=["skills", "stdio", "http"],
)
def test_missing_equipment_is_the_tasks_fault(with_model, make_task, keys, cause):
    episode = with_model(make_task(environment=keys), "builtin", status=2)
    assert (episode.outcome, cause in episode.cause) == (("task_error", None), True)


def test_whatever_a_model_asks_of_a_tool_it_gets_an_answer(with_model, make_task, model):
    asked = {
        "no such tool": use("browse"),
        "command: Field required": Say(tool="shell", arguments='{"command": "echo'),
        "finite number": Say(tool="shell", arguments='{"command": "ls", "timeout_sec": 1e999}'),
        "too long": use("write_file", path="é" * 300_000, content=""),
        "NUL": shell("echo \0"),
        "No such file": use("read_file", path="none"),
        "occurs 0 times": use("edit_file", path="/etc/hosts", old="absent", new=""),
        "Permission denied": use("write_file", path="/etc/passwd", content=""),
        "killed after 1 s": shell("sleep 600", timeout_sec=1),
        "left out": shell("seq 300000"),
        "over 3 MiB": use("read_file", path="/dev/zero"),
        "300000": shell(f"wc -c <<<{'x' * 299_999}"),
    }
    model.script += [*asked.values(), SOLVE]
    episode = with_model(make_task(), "builtin")
    assert episode.outcome == ("completed", 1)
    for expected, observed in zip(asked, episode.observations, strict=False):
        assert expected in observed
    assert max(map(len, episode.observations)) < 33_000


def test_builtin_starts_afresh_from_notes_when_its_context_is_nearly_full(
    with_model, make_task, model
):
    full = Say(tool="shell", arguments={"command": "echo late-$((1+1))"}, input_tokens=7000)
    model.script += [shell("echo early-$((1+1))"), full, Say("Left: write 42."), SOLVE]
    episode = with_model(make_task(), "builtin", "--context-tokens", 8000)
    *_, summarising, resumed, _ = (seen.text for seen in model.calls)
    assert all(text in summarising for text in ("early-2", "late-2", "nearly full"))
    assert ("Left: write 42." in resumed, "answer.txt" in resumed, "early-2" in resumed) == (
        True,
        True,
        False,
    )
    assert episode.outcome == ("completed", 1)


def test_builtin_fits_itself_to_a_small_server_that_sees_no_pictures(with_model, make_task, model):
    plan = [DRAW, use("read_file", path="plot.png"), *[shell("seq 9000")] * 5, SOLVE]

    def small(seen):
        if "image_url" in seen.text:
            return Fail(400, "image input is not supported")
        if len(seen.text) > 12_000:
            return Fail(400, "the request exceeds the available context size")
        return plan.pop(0) if plan else Say("Done.")

    model.script += [small] * 40
    assert with_model(make_task(), "builtin").outcome == ("completed", 1)


@pytest.mark.parametrize(
    ("then", "options", "status", "cause"),
    [
        (SOLVE, ("--max-turns", 1), "budget_exceeded", "max_turns is 1"),
        (Say("I will not.", stop="refusal"), (), "refused", "I will not."),
        (Fail(400, "bad history"), (), "agent_error", "bad history"),
        (shell("sleep 600"), (), "timeout", "deadline of 8 s"),
    ],
    ids=["limit", "refusal", "rejection", "deadline"],
)
def test_an_agent_that_is_stopped_is_still_graded(
    with_model, make_task, model, then, options, status, cause
):
    model.script += [SOLVE, then]
    episode = with_model(make_task(agent="timeout_sec = 8"), "builtin", *options, status=2)
    assert (episode.outcome, cause in episode.cause) == ((status, 1), True)
    assert episode.trajectory.extra["ale"]["incomplete"]
    assert episode.lock["snapshot"]["alive"] == []


def test_a_cost_limit_uses_the_operators_prices(ale, with_model, make_task, model, private_state):
    ale.state = private_state.root
    (ale.state / "prices.toml").write_text(f"[models.{MODEL}]\ninput = 1000\noutput = 0\n")
    model.script += [SOLVE] * 9
    episode = with_model(make_task(), "builtin", "--max-cost", 2.5, status=2)
    assert (episode.outcome, episode.result["usage"]["cost_usd"]) == (("budget_exceeded", 1), 3)
    assert episode.lock["termination"]["name"] == "max_cost_usd"


def test_an_outage_that_passes_takes_none_of_the_agents_time(with_model, make_task, model):
    model.script += [Fail(429, headers={"Retry-After": "6"}), Stream(SOLVE, breaks=True), SOLVE]
    episode = with_model(make_task(agent="timeout_sec = 5"), "builtin")
    assert (episode.outcome, episode.lock["gateway"]["waited_sec"] >= 6) == (("completed", 1), True)


def test_an_outage_that_lasts_is_not_the_agents_zero(with_model, make_task, model, policy):
    def go_down(_):
        model.outage = Fail(503, "overloaded")
        return model.outage

    model.script += [shell("true"), go_down]
    brief = policy(provider_outage_sec=1)
    episode = with_model(make_task(), "builtin", "--policy", brief, status=2)
    assert (episode.outcome, "overloaded" in episode.cause) == (("env_error", None), True)
    assert episode.result["usage"]["model_calls"] == 1


def test_a_harness_that_never_hears_from_the_model_has_no_score(with_model, make_task, model):
    model.script.append(Fail(400, "tools are not supported"))
    episode = with_model(make_task(), "builtin", status=2)
    assert (episode.outcome, "not supported" in episode.cause) == (("env_error", None), True)


def test_steps_are_streamed_while_the_agent_runs(ale, make_task, model):
    model.script += [shell("echo first"), Stream(SOLVE, pause := threading.Event())]
    options = ("--agent", "builtin", *model.options, "--allow-emulation")
    with ale.start("run", make_task(), *options, **model.variables) as process:
        wait_until(lambda: len(model.calls) == 2)
        (episode,) = map(Recorded, ale.cwd.glob("runs/*/*/"))
        *_, step, observation = (e for e in episode.events if e["kind"] in ("step", "observation"))
        process.terminate()
        process.communicate()
    pause.set()
    assert step["step"]["tool_calls"][0]["arguments"] == {"command": "echo first"}
    assert observation["observation"]["content"] == "first\n"
    assert (episode.outcome, episode.observations) == (("cancelled", None), ["first\n"])


def test_the_documented_harness_runs_by_module_and_by_entry_point(
    ale, with_model, make_task, model, tmp_path
):
    assert (
        EXAMPLE.read_text().partition("\n\n")[2]
        in (EXAMPLE.parents[1] / "harnesses.md").read_text()
    )
    shutil.copy(EXAMPLE, ale.cwd)
    model.script += [Say("cat absent"), Say("echo 42 >answer.txt")]
    episode = with_model(make_task(), "one_shot:OneShot")
    assert (episode.outcome, episode.lock["agent"]["harness"]) == (("completed", 1), "one-shot")
    assert "absent: No such file" in episode.trajectory.steps[-2].message

    (installed := tmp_path / "lab-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[ale.harnesses]\none-shot = one_shot:OneShot\n")
    model.script.append(Say("echo 42 >answer.txt"))
    assert with_model(make_task(), "one-shot", PYTHONPATH=str(tmp_path)).outcome == ("completed", 1)


IN_THE_GUEST = """
from appliance.harnesses.base import FOLDER, Harness

class Curl(Harness):
    name = "curl"
    dialects = ("anthropic",)

    async def act(self, session):
        call = f'''curl --silent --fail {session.model.url}/v1/messages \\\\
            --header "x-api-key: {session.model.token}" --data '{{"messages": []}}' '''
        await session.put({"call.sh": call})
        await session.run(["bash", "-c", f"bash {FOLDER}/call.sh && (sleep 600 &>/dev/null &)"])
        await session.run(["cp", f"{FOLDER}/call.sh", "/tmp"])
        raise RuntimeError("a bug of the lab's")
"""


def test_the_token_dies_with_the_agents_turn(ale, with_model, make_task, model):
    (ale.cwd / "lab.py").write_text(IN_THE_GUEST)
    grader = """
        bash /tmp/call.sh
        [ $? = 7 ] && grep -q 'All done' "$ALE_TRAJECTORY_PATH" &&
            echo '{"reward": 1}' >/logs/verifier/reward.json
    """
    episode = with_model(make_task({"tests/test.sh": grader}, mode="shared"), "lab:Curl", status=2)
    assert (episode.outcome, len(model.calls)) == (("agent_error", 1), 1)
    assert "a bug of the lab's" in episode.cause


def test_a_regrade_keeps_the_trajectory(with_model, graded, make_task, model):
    model.script += [DRAW, use("read_file", path="plot.png"), SOLVE]
    first = with_model(make_task(), "builtin")
    again = graded("regrade", first.folder)
    assert (again.trajectory, again.lock["gateway"]) == (first.trajectory, first.lock["gateway"])
    assert len(list(again.folder.glob("blobs/image/*"))) == 1


def test_what_would_spoil_a_run_is_refused_before_it(ale, make_task, model, warm_state):
    def refusal(*options, **variables):
        run = ("run", make_task(), "--agent", "builtin", *model.options, *options)
        return ale(*run, status=3, **model.variables | variables).stderr

    said = refusal("--allow-emulation", **{KEY_VARIABLE: "sk-wrong-secret"})
    assert (f"check the key in {KEY_VARIABLE}" in said, "secret" in said) == (True, False)
    assert "there is no model typo" in refusal("--allow-emulation", "--model", "typo")
    assert "would put the model's key in a machine" in refusal("--env", KEY_VARIABLE)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "that the server is up" in refusal("--allow-emulation", "--base-url", url)
    if asyncio.run(accelerator.obstacle(warm_state)):
        assert "give --allow-emulation" in refusal()
    assert not (ale.cwd / "runs").exists()
