"""`ale lock verify` and `ale key`."""

import json
import shutil

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from appliance import digests
from appliance.records import envelope
from appliance.records.checks import check_episode
from appliance.records.keys import Keyring


@pytest.fixture
def keyring(state_dir):
    return Keyring(state_dir / "keys")


@pytest.fixture
def episode(tmp_path, keyring):
    folder = tmp_path / "runs/r/episode"
    (folder / "artifacts").mkdir(parents=True)
    for name, text in {"lock.json": "{}", "reward.json": "0", "artifacts/é x": "work"}.items():
        (folder / name).write_text(text)
    envelope.sign(folder, "episode", keyring.signing_key())
    return folder


def blamed(folder, keyring):
    return [problem.file for problem in check_episode(folder, keyring.trusted()).problems]


def test_securesystemslib_accepts_the_envelope_and_only_with_our_key(ale, episode):
    def key(shown):
        return SSlibKey(ours["id"], "ed25519", "ed25519", {"public": shown["hex"]})

    ours = ale.json("key", "show")
    signed = Envelope.from_dict(json.loads((episode / envelope.FILE).read_text()))
    assert list(signed.verify([key(ours)], 1)) == [ours["id"]]
    with pytest.raises(VerificationError):
        signed.verify([key(ale.json("key", "rotate"))], 1)

    statement = json.loads(signed.payload)
    assert signed.payload_type == "application/vnd.in-toto+json"
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicate"]["lock_digest"] == digests.of_bytes(b"{}")
    assert [s["name"] for s in statement["subject"]] == [
        "artifacts/é x",
        "lock.json",
        "reward.json",
    ]


def test_any_changed_added_or_removed_byte_names_its_file(episode, keyring):
    trusted = keyring.trusted()
    assert blamed(episode, keyring) == []
    for name in [envelope.FILE, *envelope.contents(episode)]:
        file = episode / name
        original = file.read_bytes()
        for at, byte in enumerate(original):
            for middle in (b"", bytes([byte ^ 1]), bytes([byte]) + b" "):
                file.write_bytes(original[:at] + middle + original[at + 1 :])
                assert [p.file for p in check_episode(episode, trusted).problems] == [name]
        file.write_bytes(original)


def test_added_removed_and_linked_files_are_named(ale, episode, tmp_path):
    (episode / "artifacts/.extra\x1b").touch()
    (episode / "artifacts/é x").unlink()
    (episode / "reward.json").rename(tmp_path / "same")
    (episode / "reward.json").symlink_to(tmp_path / "same")
    assert ale("lock", "verify", "runs", status=1).stdout.splitlines()[1:] == [
        "  artifacts/.extra\\x1b: added",
        "  artifacts/é x: removed",
        "  reward.json: changed: it is no longer a plain file",
    ]
    (episode / envelope.FILE).unlink()
    assert "lock.dsse.json: missing" in ale("lock", "verify", "runs", status=1).stdout


def test_a_copy_verifies_on_another_host_given_the_key(ale, episode, tmp_path):
    (tmp_path / "lab.pem").write_text(ale("key", "show").stdout, "utf-8-sig", newline="\r\n")
    digits = ale.json("key", "show")["hex"]
    shutil.copytree(episode, tmp_path / "copy")
    ale.state = tmp_path / "another host"
    assert "not trusted" in ale("lock", "verify", "copy", status=1).stdout
    ale("lock", "verify", "copy", "--key", "lab.pem")
    ale("lock", "verify", "copy/lock.json", "--key", digits.upper())
    assert not ale.state.exists()
    ale("key", "trust", "lab.pem")
    ale("lock", "verify", "copy")
    assert "not an Ed25519" in ale("key", "trust", "copy/lock.json", status=3).stderr


def test_a_key_that_only_the_folder_supplies_is_never_trusted(episode, keyring):
    forger = Keyring(episode / "keys")
    (episode / "reward.json").write_text("1")
    envelope.sign(episode, "episode", forger.signing_key())
    assert blamed(episode, forger) == []
    assert blamed(episode, keyring) == [envelope.FILE]


def test_rotation_keeps_old_records_verifiable_and_the_key_private(ale, episode, state_dir):
    old, new = ale.json("key", "show"), ale.json("key", "rotate")
    assert {k["id"]: k["signing"] for k in ale.json("key", "list")} == {
        old["id"]: False,
        new["id"]: True,
    }
    ale("lock", "verify", episode)
    ale("lock", "verify", episode, "--key", new["hex"], status=1)
    assert (state_dir / "keys/signing.pem").stat().st_mode & 0o777 == 0o600
