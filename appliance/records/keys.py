"""The host's Ed25519 signing key, and the public keys that it trusts."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from appliance import digests
from appliance.documents import read_text, write_atomically
from appliance.errors import AleError, HostError
from appliance.host import locks

_SIGNING = "signing.pem"


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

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
        write_atomically(self._trusted / f"{key.id}.pem", key.pem.encode())

    def trusted(self) -> list[PublicKey]:
        return [PublicKey.parse(str(path)) for path in sorted(self._trusted.glob("*.pem"))]

    def _made(self) -> Path:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._trusted.mkdir(exist_ok=True)
        return self._folder

    def _generate(self) -> Ed25519PrivateKey:
        key = Ed25519PrivateKey.generate()
        self.trust(PublicKey.of(key.public_key()))
        secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        write_atomically(self._folder / _SIGNING, secret, 0o600)
        return key
