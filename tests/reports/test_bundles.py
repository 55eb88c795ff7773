import io
import json
import subprocess
import tarfile

import pyrage
import pytest
import zstandard

from appliance import digests
from appliance.documents import to_json
from tests.synthetic import identity

OUT = "x.ale-engine-run.tar.zst.age"
METRICS = {"error": 4.0, "ratio": 0.5, "anchor_recorded": 1.0, "hidden_seed": 7.0}


@pytest.fixture
def run(ale, records, make_set):
    """A run of a set: a ratio of 0.5 and a timeout on one task, and nothing on the other."""

    def make(*options):
        reach, plain, of_set = make_set(*options)
        common = {"task_set": of_set, "said": "TOP SECRET hunter2hunter2"}
        records.add(reach, 0.63, metrics=METRICS, **common)
        records.add(reach, 1, status="timeout", **common)
        records.add(plain, None, status="env_error", **common)
        (ale.cwd / "challenge.json").write_text(ale("board", "challenge", "set.toml").stdout)

    return make


def export(ale, *options, out=OUT, **more):
    return ale.json("export", "runs/run", "--out", out, *options, **more)


def members_of(packed):
    with tarfile.open(fileobj=zstandard.ZstdDecompressor().stream_reader(packed), mode="r|") as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def pack(members, *extra):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for member in extra:
            tar.addfile(member)
    return zstandard.compress(data.getvalue())


def test_debians_own_tools_open_a_bundle_and_its_receipt_is_right(ale, run):
    run()
    secret = pyrage.x25519.Identity.generate()
    (ale.cwd / "key").write_text(str(secret))
    (ale.cwd / "public").write_text(f"\ufeff# public key: {secret.to_public()}\r\n")
    command = [
        "runs/run",
        "--out",
        OUT,
        "--challenge-file",
        "challenge.json",
        "--public-key",
        "public",
    ]
    ale(*command, program="ale-export", LAB_TOKEN="hunter2hunter2")
    unpack = f"age -d -i key {OUT} >x.zst && mkdir x && zstd -dc x.zst | tar -xv -C x"
    names = subprocess.check_output(unpack, shell=True, cwd=ale.cwd, text=True).split()

    receipt = json.loads((ale.cwd / f"{OUT}.receipt.json").read_text())
    assert names == sorted(names) == receipt["members"]
    assert receipt["plaintext_member_hashes"] == {
        n: digests.of_file(ale.cwd / "x" / n) for n in names
    }
    assert receipt["compressed_sha256"] == digests.of_file(ale.cwd / "x.zst")
    assert receipt.pop("receipt_hash") == digests.of_value(receipt)
    assert (receipt["submission_origin"], receipt["challenge_bound"]) == ("challenge_issued", True)
    assert {(ale.cwd / "x" / name).stat().st_mtime for name in names} == {0}
    everything = "".join((ale.cwd / "x" / name).read_text() for name in names)
    assert "TOP SECRET <redacted>" in everything
    assert not any(text in everything for text in ("hunter2", str(ale.cwd)))


def test_the_signatures_beside_a_bundle_prove_it(ale, run):
    run()
    export(ale, "--challenge-file", "challenge.json")
    ale("lock", "verify", OUT)
    assert "not trusted" in ale("lock", "verify", OUT, "--key", "00" * 32, status=1).stdout
    with (ale.cwd / OUT).open("ab") as bundle:
        bundle.write(b"x")
    assert f"{OUT}: changed" in ale("lock", "verify", OUT, status=1).stdout


def test_a_private_sets_contents_stay_in_the_lab_and_its_scores_can_still_be_checked(ale, run):
    run("--private")
    export(ale, "--plaintext", "--challenge-file", "challenge.json")
    with (ale.cwd / OUT).open("rb") as packed:
        everything = b"".join(members_of(packed).values()).decode()
    assert not any(text in everything for text in ("TOP SECRET", "The instruction", "hidden_seed"))
    assert ale.json("board", "add", OUT)[0]["trust"] == "validated"


def test_what_cannot_be_exported_is_refused_and_writes_nothing(ale, run, records):
    run()

    def refusal(*options, status=2):
        return ale("export", "runs/run", "--out", OUT, *options, status=status).stderr

    assert "--public-key" in refusal()
    assert "starts with age1" in refusal("--public-key", "age1nonsense")
    assert "is not a challenge" in refusal("--challenge-file", "set.toml")
    other = records.add(agent={"harness": "oracle", "version": "1"})
    assert "of one agent" in refusal("--plaintext")
    assert "--allow-builtin" in refusal("--plaintext", "--harness", "oracle")
    (other / "added").touch()
    assert "does not verify" in refusal("--plaintext", status=1)
    assert not list(ale.cwd.glob("*.age*"))


def test_a_board_keeps_the_three_levels_of_trust_apart(ale, run):
    run()
    export(ale, "--challenge-file", "challenge.json")
    (added,) = ale.json("board", "add", OUT)
    assert (added["trust"], added["score"][0], added["not_trials"]) == ("validated", 0.125, 1)
    assert added["signed_by"] == ale.json("key", "show")["id"]
    export(ale, "--challenge-file", "challenge.json", out="again.tar.zst.age")
    assert "its challenge used" in ale("board", "add", "again.tar.zst.age", status=3).stderr

    export(ale, "--plaintext", out="offline.tar.zst")
    (offline,) = ale.json("board", "add", "offline.tar.zst", "--task-set", "set.toml")
    rerun = "again.tar.zst.age.receipt.json"
    assert "only a validated" in ale("board", "attest", offline["id"], rerun, status=3).stderr
    assert (
        "own receipt" in ale("board", "attest", added["id"], f"{OUT}.receipt.json", status=3).stderr
    )
    ale("board", "attest", added["id"][:8], rerun)
    shown = ale("board", "show").stdout
    assert shown.index("arms 1.0: verified") < shown.index("arms 1.0: self-reported")


def change(members, suffix, edit, *, rehash=True):
    """Edit the completed episode's members, and have the manifest agree."""
    manifest = json.loads(members["run_manifest.json"])
    (entry,) = (each for each in manifest["episodes"] if each["status"] == "completed")
    for name in suffix.split():
        path = f"episodes/{entry['episode_id']}/{name}"
        members[path] = edit(members[path].decode()).encode()
        if rehash:
            entry["members"][name] = digests.of_bytes(members[path])
    members["run_manifest.json"] = to_json(manifest)


def everywhere(old, new):
    def forge(members):
        change(
            members, "lock.json result.json verification.json", lambda text: text.replace(old, new)
        )
        members["run_manifest.json"] = members["run_manifest.json"].replace(
            old.encode(), new.encode()
        )

    return forge


FORGERIES = {
    "member_hashes": lambda m: change(m, "trajectory.json", str.upper, rehash=False),
    "manifest_consistent": lambda m: change(
        m, "lock.json", lambda t: t.replace("model-1", "model-2")
    ),
    "verification_consistent": lambda m: change(
        m, "verification.json", lambda t: t.replace("0.63", "1")
    ),
    "score_matches_recompute": everywhere('"ratio": 0.5', '"ratio": 1.5'),
    "reward_consistent": everywhere("0.63", "1.0"),
    "agent_phase_present": everywhere('"phase": "agent"', '"phase": "setup"'),
    "challenge": everywhere('"nonce": "', '"nonce": "x'),
    "format": everywhere('"error": 4.0', '"error": NaN'),
}


@pytest.mark.parametrize("check", FORGERIES)
def test_a_bundle_that_disagrees_with_itself_is_rejected_and_uses_up_nothing(ale, run, check):
    run()
    export(ale, "--plaintext", "--challenge-file", "challenge.json")
    with (ale.cwd / OUT).open("rb") as packed:
        members = members_of(packed)
    FORGERIES[check](members)
    (ale.cwd / "forged").write_bytes(pack(members))
    assert f"rejected (engine:{check})" in ale("board", "add", "forged", status=3).stderr
    assert ale.json("board", "add", OUT)[0]["trust"] == "validated"


def test_another_version_of_a_task_is_not_scored(ale, run, records):
    run()
    records.add(identity("tests/reach", version="old"))
    export(ale, "--challenge-file", "challenge.json")
    assert "engine:task_identity" in ale("board", "add", OUT, status=3).stderr


def special(kind, size=0):
    member = tarfile.TarInfo("run_manifest.json")
    member.type, member.size = kind, size
    return zstandard.compress(member.tobuf(tarfile.GNU_FORMAT) + bytes(2048))


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "neither age nor zstd"),
        (pyrage.encrypt(b"x", [pyrage.x25519.Identity.generate().to_public()]), "this board's key"),
        (pack({"run_manifest.json": b"{}"})[:30], "damaged"),
        (pack({"../../etc/passwd": b""}), "has no place"),
        (pack({"episodes/../lock.json": b""}), "has no place"),
        (pack({"run_manifest.json": b"[" * 99_999}), "damaged"),
        (pack({"run_manifest.json": b'{"a": 1, "a": 2}'}), "given twice"),
        (special(tarfile.SYMTYPE), "not a plain file"),
        (special(tarfile.XHDTYPE, 1 << 32), "not a plain file"),
        (special(tarfile.REGTYPE, 1 << 30), "over 32 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hostile_bundle_gets_a_quick_refusal(ale, data, why):
    (ale.cwd / "bundle").write_bytes(data)
    assert why in ale("board", "add", "bundle", status=3).stderr
    assert ale.json("board", "show") == []
