"""A download through the channel and the proxy, beside one over QEMU's own user-mode network."""

import asyncio
import os
import socket
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from appliance import limits
from appliance.network.dialing import Dialer
from appliance.network.egress import Egress
from appliance.network.reach import Reach
from appliance.records.events import EventLog
from appliance.taskspec.hosts import HostList
from appliance.taskspec.model import Network
from appliance.vm import forwards
from tests.bench import baseline
from tests.bench.table import row
from tests.network.sites import Files, serving
from tests.rig import Rig, quietly, shell

SIZE_MB = 200
RUNS = 3
CURL = "curl --silent --fail --output /dev/null --write-out %{speed_download} --proxy 127.0.0.1:742"
SINK = f"""python3 -u -c '
import socket
server, buffer = socket.create_server(("", {baseline.SPARE_PORT})), bytearray(1 << 18)
print("listening")
while True:
    with server.accept()[0] as client:
        while client.recv_into(buffer):
            pass
'"""


async def _through_the_proxy(state, file):
    log = EventLog(file.parent, "bench", lambda _: None, limits.MIB)
    egress = Egress(Dialer(Reach(Network("public"), HostList(["127.0.0.1"]))), log.network)
    with serving(partial(Files, directory=file.parent)) as mirror:
        url = f"http://127.0.0.1:{mirror.port}/{file.name}"
        async with (
            Rig.open(state) as rig,
            rig.machine() as machine,
            forwards.listen(machine.channel, 742, egress.serve),
        ):
            rates = {}
            for name, option in (("HTTP", ""), ("CONNECT", "--proxytunnel")):
                runs = [await shell(machine, f"{CURL} {option} {url}") for _ in range(RUNS)]
                rates[name] = median(float(output) for _, output in runs)
            return rig.hypervisor.choice.accelerator, rates


async def _over_a_network_card(state, accelerator, file):
    port, rates = baseline.free_port(), []
    async with baseline.cloud_image(state, quietly) as folder:
        with (
            baseline.cold_boot(state, folder, accelerator, 1024, port) as (_, connect),
            connect() as client,
        ):
            time.sleep(15)  # let the rest of the boot finish
            client.exec_command(SINK)[1].readline()
            for _ in range(RUNS):
                started = time.monotonic()
                with socket.create_connection(("127.0.0.1", port)) as sink, file.open("rb") as data:
                    sent = sink.sendfile(data)
                    sink.shutdown(socket.SHUT_WR)
                    sink.recv(1)
                rates.append(sent / (time.monotonic() - started))
    return median(rates)


def measure(state, options):
    with TemporaryDirectory() as folder:
        (file := Path(folder, "package")).write_bytes(os.urandom(SIZE_MB * 10**6))
        accelerator, rates = asyncio.run(_through_the_proxy(state, file))
        theirs = asyncio.run(_over_a_network_card(state, accelerator, file))
    for name, ours in rates.items():
        speeds = (f"{rate / 1e6:.0f} MB/s" for rate in (ours, theirs))
        row(f"Download by {name}", *speeds, f"{ours / theirs:.1f}x")
