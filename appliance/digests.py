"""SHA-256 digests, written `sha256:<hex>`."""

import hashlib
import json
from pathlib import Path

PREFIX = "sha256:"


def of_bytes(data: bytes) -> str:
    return PREFIX + hashlib.sha256(data).hexdigest()


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return PREFIX + hashlib.file_digest(file, "sha256").hexdigest()


def of_value(value: object) -> str:
    """ALE's value hash: compact JSON with sorted keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return of_bytes(text.encode())


def hex_of(digest: str) -> str:
    return digest.removeprefix(PREFIX)


def short(digest: str) -> str:
    return hex_of(digest)[:12]
