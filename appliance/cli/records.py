"""`ale key` and `ale lock`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from appliance.cli import options
from appliance.cli.output import ExitStatus, counted, finish, one_line, print_json, print_table, say

if TYPE_CHECKING:
    from appliance.records.keys import Keyring, PublicKey

key_app = Typer(name="key", help="The signing key, and the public keys that are trusted.")
lock_app = Typer(name="lock", help="Check signed records.")

_A_KEY = "A PEM file from `ale key show`, or the key's 64 hexadecimal digits."


@key_app.command()
def show(as_json: options.Json = False) -> None:
    """Print the public key, for others to verify with."""
    key = _keyring().public_key()
    _print_key(key, key.pem.strip(), as_json)


@key_app.command()
def rotate(as_json: options.Json = False) -> None:
    """Sign with a new key from now on. What the old one signed still verifies."""
    key = _keyring().rotate()
    _print_key(key, f"now signing with key {key.id[:12]}; `ale key show` prints it", as_json)


@key_app.command()
def trust(public: Annotated[str, Argument(help=_A_KEY)], as_json: options.Json = False) -> None:
    """Accept records that another host's key has signed."""
    from appliance.records.keys import PublicKey

    _keyring().trust(key := PublicKey.parse(public))
    _print_key(key, f"now trusting key {key.id[:12]}", as_json)


@key_app.command("list")
def list_keys(as_json: options.Json = False) -> None:
    """List the trusted keys."""
    keyring = _keyring()
    signing = keyring.public_key()
    if as_json:
        print_json([_fields(key) | {"signing": key == signing} for key in keyring.trusted()])
        return
    rows = [(k.id[:12], k.raw.hex(), "signing" if k == signing else "") for k in keyring.trusted()]
    print_table(("ID", "PUBLIC KEY", ""), rows, "no key is trusted")


@lock_app.command()
def verify(
    path: Annotated[Path, Argument(help="An episode's folder, or a run's.")],
    key: Annotated[
        list[str] | None, Option(metavar="PUBLIC", help=f"Trust only this key. {_A_KEY}")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check, offline, that a trusted key signed exactly these files."""
    from appliance.records.checks import check_episode, find_episodes
    from appliance.records.keys import PublicKey

    trusted = list(map(PublicKey.parse, key)) if key else _keyring().trusted()
    reports = [check_episode(folder, trusted) for folder in find_episodes(path)]
    if as_json:
        print_json([asdict(report) | {"verified": not report.problems} for report in reports])
    else:
        for report in reports:
            if report.problems:
                say(one_line(f"FAILED  {report.folder}"), "red")
            else:
                signed = f"{counted(report.files, 'file')}, signed by key {report.key_id!s:.12}"
                say(one_line(f"verified  {report.folder}  ({signed})"), "green")
            for problem in report.problems:
                say(one_line(f"  {problem.file}: {problem.what}"))
    finish(ExitStatus.FINDINGS if any(report.problems for report in reports) else ExitStatus.OK)


def _keyring() -> "Keyring":
    from appliance.host.state import State
    from appliance.records.keys import Keyring

    return Keyring(State.locate().keys)


def _fields(key: "PublicKey") -> dict[str, object]:
    return {"id": key.id, "hex": key.raw.hex(), "pem": key.pem}


def _print_key(key: "PublicKey", text: str, as_json: bool) -> None:
    if as_json:
        print_json(_fields(key))
    else:
        say(text)
