"""Serve a machine that has an interface: its look-ups, and its connections to other hosts."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field

from appliance.documents import Record
from appliance.host.pipes import Pipe
from appliance.network.egress import Egress
from appliance.network.reach import DeniedError


class _Errand(Record):
    host: Annotated[str, Field(max_length=300)]
    port: Annotated[int, Field(ge=1, le=65535)] | None
    is_graders: bool


async def carry(egress: Egress, host: str, port: int, pipe: Pipe) -> None:
    with suppress(ValueError, OSError, DeniedError):
        await egress.carry(pipe, host, port)


async def serve(graders: Egress, others: Egress, pipe: Pipe) -> None:
    """The guest agent says what is wanted in the stream's first frame."""
    with suppress(ValueError, OSError, DeniedError):
        errand = _Errand.model_validate_json(await pipe.read())
        egress = graders if errand.is_graders else others
        if errand.port:
            await egress.carry(pipe, errand.host, errand.port)
        else:
            await egress.look_up(errand.host)
            await pipe.write(b"!")
