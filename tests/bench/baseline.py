"""The baseline: cold-boot a cloud image on the same QEMU, and run commands in it over SSH."""

import io
import json
import logging
import socket
import subprocess
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

import paramiko
import pycdlib

from appliance.host import programs
from appliance.imaging.buildah import Buildah, tag
from appliance.imaging.library import Library
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree
from appliance.vm.definition import SLOW_WHEN_EMULATED

MOUNT = """
container=$(buildah from --quiet --pull-never "$0")
trap 'buildah rm "$container" >/dev/null' EXIT
root=$(buildah mount "$container")
"""
EXPORT = """
mke2fs -q -t ext4 -d "$root" disk 4G
cp "$root"/boot/vmlinuz-* kernel
cp "$root"/boot/initrd.img-* initrd
"""
BOOT_LIMIT_SEC = 300
SPARE_PORT = 5001


@asynccontextmanager
async def cloud_image(state, log):
    source = ImageSource(Tree.scan(Path(__file__).with_suffix("")))
    async with Library(state).for_task("bench/baseline", source, log) as image:
        with state.workspace.directory() as folder:
            await Buildah(state).unshare("sh", "-ec", MOUNT + EXPORT, tag(image.key), out=folder)
            yield folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def cold_boot(state, folder, accelerator, memory_mb, spare_port=None):
    """Yields the seconds until a first command returned, and a way to open SSH connections."""
    logging.getLogger("paramiko").setLevel(logging.CRITICAL)
    key = paramiko.ECDSAKey.generate()
    port = free_port()
    pairs = {port: 22} | ({spare_port: SPARE_PORT} if spare_port else {})
    forwarded = ",".join(f"hostfwd=tcp:127.0.0.1:{ours}-:{its}" for ours, its in pairs.items())
    features = "".join(f",{feature}=off" for feature in SLOW_WHEN_EMULATED)
    command = [
        *(programs.find("qemu-system-x86_64"), "-nodefaults", "-display", "none"),
        *("-machine", "q35", "-accel", accelerator, "-m", str(memory_mb)),
        *("-cpu", "host" if accelerator == "kvm" else f"max{features}"),
        *("-kernel", "kernel", "-initrd", "initrd", "-append", "root=/dev/vda rw quiet"),
        *("-drive", "file=disk,format=raw,if=virtio,snapshot=on"),
        *("-drive", "file=seed.iso,format=raw,if=virtio,readonly=on"),
        *("-nic", f"user,model=virtio,restrict=on,{forwarded}"),
    ]
    _write_seed(folder / "seed.iso", key)
    with ExitStack() as stack:
        started = time.monotonic()
        qemu = stack.enter_context(
            subprocess.Popen(command, cwd=folder, **state.account.spawn_options)
        )
        stack.callback(qemu.kill)
        connect = partial(_connect, port, key)
        while True:
            with suppress(paramiko.SSHException, OSError, EOFError):
                run_on_new_connection(connect)
                break
            if qemu.poll() is not None or time.monotonic() - started > BOOT_LIMIT_SEC:
                raise RuntimeError("the baseline machine did not come up")
            time.sleep(0.2)
        yield time.monotonic() - started, connect


def run(client):
    _, output, _ = client.exec_command("/bin/true")
    assert output.channel.recv_exit_status() == 0


def run_on_new_connection(connect):
    with connect() as client:
        run(client)


@contextmanager
def _connect(port, key):
    with paramiko.SSHClient() as client, socket.create_connection(("127.0.0.1", port)) as tcp:
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
        client.connect(
            "guest", sock=tcp, username="debian", pkey=key, banner_timeout=2, look_for_keys=False
        )
        yield client


def _write_seed(path, key):
    config = {"ssh_authorized_keys": [f"{key.get_name()} {key.get_base64()}"]}
    files = {"meta-data": "instance-id: bench", "user-data": f"#cloud-config\n{json.dumps(config)}"}
    iso = pycdlib.PyCdlib()
    iso.new(vol_ident="cidata", rock_ridge="1.09")
    for name, text in files.items():
        iso.add_fp(io.BytesIO(text.encode()), len(text), f"/{name[:4].upper()}.;1", rr_name=name)
    iso.write(str(path))
    path.chmod(0o644)
