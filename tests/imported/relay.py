"""relay.py PIPE PORT, in Windows' Python: carry a named pipe to a port of the loopback."""

import asyncio
import sys


async def carry(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()


async def serve(*pipe):
    host = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
    await asyncio.gather(carry(pipe[0], host[1]), carry(host[0], pipe[1]))


async def main():
    def protocol():
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), serve)

    servers = await asyncio.get_running_loop().start_serving_pipe(protocol, sys.argv[1])
    await asyncio.Future()
    del servers


asyncio.run(main())
