"""An SSH server in a machine, for one visit: both keys are made for it, and neither is kept."""

import base64
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from appliance.errors import GuestError
from appliance.host.pipes import Pipe
from appliance.vm import forwards
from appliance.vm.machine import Machine
from guest_agent.wire import LOOPBACK

KEY_TYPE = "ssh-ed25519"

_PORTS = range(750, 1000)


@dataclass(frozen=True)
class Door:
    pipe: Pipe
    host_key: str
    """In base64, as SSH writes it."""


def _field(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


@asynccontextmanager
async def open_door(
    machine: Machine, visitor_key: str, env: Mapping[str, str]
) -> AsyncIterator[Door]:
    """`env` is what a shell starts with. Everything that the visitor starts ends with the block."""
    key, kind = Ed25519PrivateKey.generate(), _field(KEY_TYPE.encode())
    public = key.public_key().public_bytes_raw()
    port = secrets.choice(_PORTS)
    secret = kind + _field(key.private_bytes_raw() + public)
    request = {"host_key": secret.hex(), "visitor": f"{KEY_TYPE} {visitor_key}", "port": port}
    with machine.channel.start("serve_ssh", **request, env=dict(env)) as job:
        server, said = forwards.GuestPipe(job), b""
        while b"Not backgrounding" not in said:
            if not (data := await server.read()) or len(said := said + data) > 2000:
                why = job.error or said.decode(errors="replace")
                raise GuestError(f"the machine's SSH server did not start: {why}")
        async with forwards.connect(machine.channel, LOOPBACK, port) as pipe:
            yield Door(pipe, base64.b64encode(kind + _field(public)).decode())
