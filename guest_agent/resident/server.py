"""Serve the channel: start what the host asks for, and pass its frames to their streams."""

import json
import sys
from collections.abc import Callable
from functools import partial

from guest_agent import wire
from guest_agent.outcomes import attempt
from guest_agent.resident import commands, connections, files
from guest_agent.resident.streams import Link, Port, Stream, in_background
from guest_agent.wire import Kind

if sys.platform == "win32":
    from guest_agent.resident.windows import operations as own
else:
    from guest_agent.resident.linux import operations as own

_OPERATIONS: dict[str, Callable[..., object]] = {
    operation.__name__: operation
    for operation in (
        *(commands.run, commands.settle, connections.listen, connections.connect),
        *(files.unpack, files.make_folders, files.remove, files.collect),
        *own.OPERATIONS,
    )
}


def serve(port: Port) -> None:
    link, decoder = Link(port), wire.Decoder()
    while True:
        for kind, number, payload in decoder.feed(port.read()):
            if kind is Kind.PING:
                link.send(Kind.PONG, number)
            elif kind is Kind.START:
                in_background(_work, Stream(link, number), json.loads(payload))
            elif stream := link.streams.get(number):
                stream.handle(kind, payload)


def _work(stream: Stream, request: dict[str, dict[str, object]]) -> None:
    if operation := _OPERATIONS.get(name := str(request["operation"])):
        stream.end(attempt(partial(operation, stream, **request["arguments"])))
    else:
        stream.end({"error": f"an imported image cannot {name}"})
