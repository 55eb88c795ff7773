"""A task's Dockerfile: built without root, cached by content, and honoured in every stage."""

import json
import secrets

from appliance.host import site
from appliance.imaging.image import DISK

DOCKERFILE = """\
    FROM ale-base
    RUN useradd --create-home robot && install -d -o robot /work
    ENV FLAVOUR="salt and pepper" PATH=/opt/tools:$PATH
    WORKDIR /work
    USER robot
"""
SHOW = """\
echo "$(id -un) $PWD|$FLAVOUR|${PATH%%:*}|$ALE_AGENT_USER $ALE_HOME $ALE_WORKDIR|$SSL_CERT_FILE"
"""
PASS = "echo '{\"reward\": 1}' >/logs/verifier/reward.json\n"


def test_env_workdir_and_user_reach_every_stage(graded, make_task, script):
    files = {"environment/Dockerfile": DOCKERFILE, "environment/setup/setup.sh": SHOW}
    task = make_task(files | {"solution/solve.sh": SHOW, "tests/test.sh": SHOW + PASS})
    oracle = graded("run", task, "--agent", "oracle")
    agent = graded("run", task, "--agent", script(SHOW + "touch answer.txt"))
    rest = "|salt and pepper|/opt/tools|robot /home/robot /work|\n"
    with_a_network = oracle.read("logs/setup.stdout").replace(site.CA_IN_GUEST, "")
    assert with_a_network == f"root /opt/ale/setup{rest}"
    assert oracle.read("logs/agent.stdout") == f"robot /home/robot/.ale-solution{rest}"
    assert agent.read("logs/agent.stdout") == f"robot /work{rest}"
    assert oracle.read("logs/verifier.stdout") == f"root /opt/ale/tests{rest}"
    (entry,) = json.loads(agent.read("artifacts/snapshot.json"))["entries"]
    assert entry["source"] == "/work/answer.txt"


def test_a_separate_verifier_may_have_an_image_of_its_own(graded, make_task, script):
    files = {"tests/Dockerfile": "FROM ale-base\nRUN touch /opt/oracle-data\n"}
    task = make_task(files | {"tests/test.sh": "ls /opt/oracle-data || exit\n" + PASS})
    episode = graded("run", task, "--agent", script("! ls /opt/oracle-data"))
    assert episode.outcome == ("completed", 1)
    assert episode.lock["verification"]["image"] != episode.lock["image"]


def test_images_are_built_without_root_and_cached_by_content(ale, make_task, state_dir):
    secret = secrets.token_hex()
    dockerfile = """\
        FROM ale-base
        COPY . /context
        RUN test "$(awk '$1 == 0 {print $2}' /proc/self/uid_map)" != 0 && test ! -e /context/setup
        RUN mv /context/kept /kept && rm -r /context
    """
    files = {"environment/Dockerfile": dockerfile, "environment/setup/setup.sh": "true"}
    files |= {"environment/deleted": f"deleted-{secret}", "environment/kept": f"kept-{secret}"}
    task = make_task(files, name="cached")

    first = ale("image", "build", task, "--json")
    (image,) = json.loads(first.stdout)
    assert "building" in first.stderr
    disk = (state_dir / "images" / image["id"] / DISK).read_bytes()
    assert (f"kept-{secret}".encode() in disk, f"deleted-{secret}".encode() in disk) == (
        True,
        False,
    )

    moved = task.rename(task.with_name("moved"))
    (moved / "environment/setup/setup.sh").write_text("echo setup is not part of the image")
    again = ale("image", "build", moved, "--json")
    assert (json.loads(again.stdout), again.stderr) == ([image], "")

    (moved / "environment/kept").write_text("changed")
    assert ale.json("image", "build", moved)[0]["id"] != image["id"]
    ale("image", "rm", "tests/cached")
    assert "tests/cached" not in [listed["name"] for listed in ale.json("image", "list")]
