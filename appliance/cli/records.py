"""`ale key` and `ale lock`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from appliance.cli import options
from appliance.cli.output import ExitStatus, finish, print_json, print_table, say
from appliance.text import counted, one_line

if TYPE_CHECKING:
    from appliance.records.keys import PublicKey

key_app = Typer(name="key", help="The signing key, and the public keys that are trusted.")
lock_app = Typer(name="lock", help="Check signed records.")


@key_app.command()
def show(as_json: options.Json = False) -> None:
    """Print the public key, for others to verify with."""
    key = options.keyring().public_key()
    _print_key(key, key.pem.strip(), as_json)


@key_app.command()
def rotate(as_json: options.Json = False) -> None:
    """Sign with a new key from now on. What the old one signed still verifies."""
    key = options.keyring().rotate()
    _print_key(key, f"now signing with key {key.id[:12]}; `ale key show` prints it", as_json)


@key_app.command()
def trust(
    public: Annotated[str, Argument(help=options.A_KEY)], as_json: options.Json = False
) -> None:
    """Accept records that another host's key has signed."""
    from appliance.records.keys import PublicKey

    options.keyring().trust(key := PublicKey.parse(public))
    _print_key(key, f"now trusting key {key.id[:12]}", as_json)


@key_app.command()
def revoke(
    key: Annotated[str, Argument(help=f"The start of its id. Or: {options.A_KEY}")],
    as_json: options.Json = False,
) -> None:
    """Reject everything that a key has signed. If it is this host's, a new one takes its place."""
    revoked = options.keyring().revoke(key)
    _print_key(
        revoked, f"revoked key {revoked.id[:12]}; what it signed no longer verifies", as_json
    )


@key_app.command("list")
def list_keys(as_json: options.Json = False) -> None:
    """List the trusted keys."""
    keyring = options.keyring()
    signing = keyring.public_key()
    if as_json:
        print_json([_fields(key) | {"signing": key == signing} for key in keyring.trusted()])
        return
    rows = [
        (k.id[:12], k.raw.hex(), "signing" if k == signing else "revoked" * k.is_revoked)
        for k in keyring.trusted()
    ]
    print_table(("ID", "PUBLIC KEY", ""), rows, "no key is trusted")


@lock_app.command()
def verify(
    path: Annotated[Path, Argument(help="An episode's folder, a run's, or a bundle.")],
    key: options.Keys = None,
    as_json: options.Json = False,
) -> None:
    """Check, offline, that a trusted key signed exactly these files."""
    from appliance.records.checks import check_episode, find_episodes

    trusted = options.trusted_keys(key)
    if ".tar.zst" in path.name and path.is_file():
        from appliance.reports.bundles.proof import check_proof

        reports = [check_proof(path, trusted)]
    else:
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


def _fields(key: "PublicKey") -> dict[str, object]:
    return {"id": key.id, "hex": key.raw.hex(), "pem": key.pem, "revoked": key.is_revoked}


def _print_key(key: "PublicKey", text: str, as_json: bool) -> None:
    if as_json:
        print_json(_fields(key))
    else:
        say(text)
