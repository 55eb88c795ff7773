"""A task's `build.sh` or `build.ps1`, run once on an imported image and kept as a layer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from appliance import digests, limits
from appliance.documents import read_text
from appliance.errors import BuildError, GuestError
from appliance.host import site
from appliance.imaging.buildah import Log
from appliance.imaging.image import Image, is_sound
from appliance.imaging.library import Library
from appliance.importing import outside
from appliance.importing.workshop import Means, switched_on
from appliance.network.egress import PROXY_PORT
from appliance.taskspec.model import DEFAULT_ACCOUNT, ImageSource, Network, Stage
from appliance.taskspec.systems import interpreter
from appliance.vm import forwards
from appliance.vm.assembly import Workshop
from appliance.vm.guest import Command
from appliance.vm.launcher import attached, await_guest_agent
from appliance.vm.machine import Machine
from appliance.vm.payload import Payload
from guest_agent.wire import LOOPBACK


@asynccontextmanager
async def image_for(means: Means, name: str, source: ImageSource, log: Log) -> AsyncIterator[Image]:
    library = Library(means.state)
    with library.lease(library.imported(source.imported or "").key) as base:
        if not source.script:
            yield base
            return
        key = digests.hex_of(digests.of_value(["layer", base.record.digest, source.digest]))
        build = partial(_build, means, base, name, source, log)
        async with library.store.obtain(key, build, is_sound) as folder:
            yield Image.at(folder)


async def _build(
    means: Means, base: Image, name: str, source: ImageSource, log: Log, draft: Path
) -> None:
    log(f"booting {base.record.name}\n".encode())
    patience = means.hypervisor.patience
    async with switched_on(means, base, Workshop()) as sitting:
        await await_guest_agent(sitting.powered, sitting.origin, patience, sitting.console)
        async with attached(sitting.powered, sitting.origin, patience) as machine:
            await machine.wake()
            try:
                await _run_script(means, machine, source, log)
            except GuestError as error:
                raise BuildError(f"the image of {name} did not build: {error}") from None
            await sitting.shut_down(machine)
        made_from = {
            "source_digest": source.digest,
            "bases": {base.record.name: base.record.digest},
        }
        await sitting.save(draft, name=name, origin="layered", **made_from)


async def _run_script(means: Means, machine: Machine, source: ImageSource, log: Log) -> None:
    """As root, with setup's network. Its files are gone afterwards."""
    system, config, rules = machine.system, machine.boot.record.config, means.policy.rules
    stage = Stage(source.context, source.script or "", f"{system.root_only}/build")
    (payload := Payload()).add_directory(system.root_only, 0o700)
    payload.add_stage(stage.folder, stage)
    account = await machine.account(config.user or DEFAULT_ACCOUNT)
    variables = {**config.env, "ALE_HOME": system.native(account.home if account else "/")}
    if authorities := site.own_authorities():
        payload.add_text(site.CA_IN_GUEST, read_text(authorities))
        variables |= site.CA_VARIABLES
    await machine.put(payload)
    if config.desktop:
        await machine.run(Command(config.desktop, machine.channel.patience, DEFAULT_ACCOUNT))
    last = bytearray()

    def keep(_: object, data: bytes) -> None:
        log(data)
        last[:] = (last + data)[-limits.EXCERPT_BYTES :]

    is_emulated = machine.hardware.shape.accelerator == "tcg"
    seconds = source.timeout_sec * (rules.time.emulation_factor if is_emulated else 1)
    with outside.egress(means, Network(rules.network.setup), log) as egress:
        variables |= egress.variables(f"{LOOPBACK}:{PROXY_PORT}")
        command = Command(interpreter(stage.entry), seconds, "root", stage.folder, variables)
        async with forwards.listen(machine.channel, PROXY_PORT, egress.serve):
            ending = await machine.run(command, keep)
    if ending.code or ending.timed_out:
        how = (
            "ran past build_timeout_sec"
            if ending.timed_out
            else f"exited with status {ending.code}"
        )
        raise GuestError(f"{stage.entry} {how}:\n{last.decode(errors='replace').strip()}")
    await machine.remove(stage.folder, site.CA_IN_GUEST)
