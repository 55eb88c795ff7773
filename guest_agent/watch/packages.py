"""Whether a package manager's records vouch for a file. A root agent can forge those too."""

import binascii
import os
import re
import stat
from _md5 import md5
from contextlib import suppress
from functools import cache
from glob import escape, glob

from _sha2 import sha256

_KEEPS_NO_SUMS = re.compile(r"/(node_modules|gems|\.cargo|\.rustup|\.local/share/uv)/|conda")
_OTHER_DATABASES = ("/lib/apk/db", "/var/lib/rpm")
_MOST_BYTES = 256 << 20


def vouch_for(path: str, file: int) -> bool:
    if _KEEPS_NO_SUMS.search(path) or any(map(os.path.isdir, _OTHER_DATABASES)):
        return True
    content = os.pread(file, min(os.fstat(file).st_size, _MOST_BYTES), 0)
    in_wheel = binascii.b2a_base64(sha256(content).digest(), newline=False).rstrip(b"=")
    in_wheel = in_wheel.replace(b"+", b"-").replace(b"/", b"_")
    if any(in_wheel in _texts(f"{site}/*.dist-info/RECORD") for site in _sites(path)):
        return True
    in_deb = md5(content).hexdigest().encode()
    return any(in_deb in _texts(f"/var/lib/dpkg/{name}") for name in ("info/*.md5sums", "status"))


def _sites(path: str) -> list[str]:
    if within := re.match(r".*/(site|dist)-packages(?=/)", path):
        return [escape(within[0])]
    prefix = os.path.dirname(os.path.dirname(path))
    return [f"{escape(prefix)}/lib/python*/*-packages"]


@cache
def _texts(pattern: str) -> bytes:
    texts = []
    for path in glob(pattern):
        with suppress(OSError):
            if stat.S_ISREG(os.stat(path).st_mode):
                with open(path, "rb") as file:
                    texts.append(file.read(_MOST_BYTES))
    return b"\n".join(texts)
