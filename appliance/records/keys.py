"""The host's Ed25519 signing key, and the public keys that it trusts."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from appliance import digests
from appliance.documents import read_text, write_atomically
from appliance.errors import AleError, HostError, RefusedError
from appliance.host import locks

_SIGNING = "signing.pem"


@dataclass(frozen=True)
class PublicKey:
    raw: bytes
    is_revoked: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, key: Ed25519PublicKey) -> Self:
        return cls(key.public_bytes_raw())

    @classmethod
    def parse(cls, file_or_hex: str) -> Self:
        """A PEM file, as `ale key show` prints it, or the key's 64 hexadecimal digits."""
        if re.fullmatch(r"[0-9a-fA-F]{64}", digits := file_or_hex.strip()):
            return cls(bytes.fromhex(digits))
        try:
            key = pem.load_pem_public_key(read_text(Path(file_or_hex)).encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise AleError(f"{file_or_hex} is not an Ed25519 public key; `ale key show` prints one")
        return cls.of(key)

    @property
    def id(self) -> str:
        return digests.hex_of(digests.of_bytes(self.raw))

    @property
    def pem(self) -> str:
        key = Ed25519PublicKey.from_public_bytes(self.raw)
        return key.public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode()

    def has_signed(self, message: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True


class Keyring:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._trusted = folder / "trusted"
        self._revoked = folder / "revoked"

    def signing_key(self) -> Ed25519PrivateKey:
        """The current key, made on first use."""
        with locks.exclusive(self._made()):
            if not (path := self._folder / _SIGNING).exists():
                return self._generate()
        try:
            key = pem.load_pem_private_key(path.read_bytes(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise HostError(f"{path} is damaged; restore it, or run `ale key rotate`")
        return key

    def public_key(self) -> PublicKey:
        return PublicKey.of(self.signing_key().public_key())

    def rotate(self) -> PublicKey:
        """Replace the signing key. What the old one signed still verifies."""
        with locks.exclusive(self._made()):
            return PublicKey.of(self._generate().public_key())

    def trust(self, key: PublicKey) -> None:
        self._made()
        if self.marked(key).is_revoked:
            raise RefusedError(f"key {key.id[:12]} has been revoked here")
        write_atomically(self._trusted / f"{key.id}.pem", key.pem.encode())

    def revoke(self, named: str) -> PublicKey:
        """By the start of its id, or as `PublicKey.parse` takes it. A signing key is replaced."""
        known = [key for key in self.trusted() if key.id.startswith(named.strip().lower())]
        if len(known) == 1 and len(named) >= 8:
            key = known[0]
        elif len(named) == 64 or Path(named).exists():
            key = PublicKey.parse(named)
        else:
            raise AleError(f"{named!r} is not the id of one key; see `ale key list`")
        if key == self.public_key():
            self.rotate()
        write_atomically(self._revoked / f"{key.id}.pem", key.pem.encode())
        return self.marked(key)

    def marked(self, key: PublicKey) -> PublicKey:
        return replace(key, is_revoked=os.access(self._revoked / f"{key.id}.pem", os.F_OK))

    def trusted(self) -> list[PublicKey]:
        """With those that were, and are now revoked: no signature of theirs counts."""
        paths = sorted(self._trusted.glob("*.pem"))
        return [self.marked(PublicKey.parse(str(path))) for path in paths]

    def _made(self) -> Path:
        """Other accounts can read the public keys, and so check signatures."""
        for folder, mode in ((self._folder, 0o711), (self._trusted, 0o755), (self._revoked, 0o755)):
            folder.mkdir(mode, parents=True, exist_ok=True)
            folder.chmod(mode)
        return self._folder

    def _generate(self) -> Ed25519PrivateKey:
        key = Ed25519PrivateKey.generate()
        self.trust(PublicKey.of(key.public_key()))
        secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        write_atomically(self._folder / _SIGNING, secret, 0o600)
        return key
