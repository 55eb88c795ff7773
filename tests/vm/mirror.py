"""A mirror for apt, pip, npm and git, and a certificate to serve it with."""

import hashlib
import io
import ipaddress
import json
import ssl
import subprocess
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

ADDRESS = "127.0.0.2"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def fill(root, url):
    """Each kind of package holds a file that says where it came from."""
    write(root / "note.txt", "from curl\n")
    for add in (_add_apt, _add_pip, _add_npm, _add_git):
        add(root, url)


def _add_apt(root, _):
    control = "Package: tide\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: tide\n"
    write(root / "deb/DEBIAN/control", control).parent.chmod(0o755)
    write(root / "deb/opt/tide.txt", "from apt\n")
    subprocess.run(["dpkg-deb", "--build", "deb", "tide.deb"], cwd=root, check=True)
    data = (root / "tide.deb").read_bytes()
    listed = f"Filename: tide.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
    write(root / "Packages", control + listed)


def _add_pip(root, _):
    (folder := root / "simple/tide").mkdir(parents=True)
    with zipfile.ZipFile(folder / "tide-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tide.txt", "from pip\n")
        wheel.writestr(
            "tide-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tide\nVersion: 1\n"
        )
        wheel.writestr("tide-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tide-1.dist-info/RECORD", "")


def _add_npm(root, url):
    package = {"name": "tide", "version": "1.0.0"}
    with tarfile.open(root / "tide.tgz", "w:gz") as archive:
        for name, text in (("package.json", json.dumps(package)), ("tide.txt", "from npm\n")):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.0.0": package | {"dist": {"tarball": f"{url}/tide.tgz"}}}
    listing = {"name": "tide", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    write(root / "npm/tide", json.dumps(listing))


def _add_git(root, _):
    folder = write(root / "git/tide.txt", "from git\n").parent
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for command in ("init -q", "add .", "commit -qm tide", "update-server-info"):
        subprocess.run([*git, *command.split()], cwd=folder, check=True)


def certify(folder):
    """A server's TLS context, and the file of the certificate that a client must trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=mirror")
    validity = now - timedelta(days=1), now + timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *validity)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(ADDRESS))]), False
        )
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = write(folder / "mirror.crt", certificate.public_bytes(pem).decode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, write(folder / "mirror.key", private.decode()))
    return context, public
