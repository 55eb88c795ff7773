"""SHA-256 digests, written `sha256:<hex>`."""

import hashlib
import json
from pathlib import Path

PREFIX = "sha256:"
_BLOCK = 64 << 10


def of_bytes(data: bytes) -> str:
    return PREFIX + hashlib.sha256(data).hexdigest()


def of_file(path: Path | str) -> str:
    """`hashlib.file_digest` clears a large buffer first, which is most of a small file's cost."""
    total = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while block := file.read(_BLOCK):
            total.update(block)
    return PREFIX + total.hexdigest()


def of_value(value: object) -> str:
    """ALE's value hash: compact JSON with sorted keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return of_bytes(text.encode())


def hex_of(digest: str) -> str:
    return digest.removeprefix(PREFIX)


def short(digest: str) -> str:
    return hex_of(digest)[:12]
