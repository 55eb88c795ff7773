"""What an image's machines must do besides, started as an episode starts them."""

import io
from dataclasses import dataclass, replace

from appliance.episode.blueprints import build_blueprint
from appliance.episode.engine import Engine
from appliance.episode.episode import Episode
from appliance.episode.provision import TaskMachine, provision, provision_on
from appliance.errors import GuestError
from appliance.imaging import recipes
from appliance.records.events import Listener
from appliance.runs.contract import guests
from appliance.runs.contract.guests import Subject, expect
from appliance.runs.doctor import Diagnosis
from appliance.runs.visits import unrecorded
from appliance.taskspec.model import DEFAULT_ACCOUNT, Environment, ImageSource, Task
from appliance.vm.disks import SCRATCH


@dataclass(frozen=True)
class _Trial:
    episode: Episode
    where: TaskMachine
    subject: Subject


async def examine_image(engine: Engine, listener: Listener, name: str) -> list[Diagnosis]:
    recipe = recipes.named_by(name.lower())
    source = ImageSource(reference=recipe) if recipe else ImageSource(imported=name)
    environment = Environment("environment", source)
    if not recipe and engine.library.imported(name).system.os == "windows":
        environment = replace(environment, cpus=2)
    async with unrecorded(engine, Task.outline(name), listener) as episode:
        with episode.events.during("provision"):
            where = await provision(episode, "solver", await build_blueprint(episode, environment))
        if not (account := await where.machine.account(DEFAULT_ACCOUNT)):
            fix = "add it, and on Windows have it sign in by itself"
            return [Diagnosis("account", "problem", f"it has none named {DEFAULT_ACCOUNT}", fix)]
        trial = _Trial(episode, where, Subject(where.machine, account))
        own = [randomness, *([screen, keyboard] if where.blueprint.has_desktop else []), snapshots]
        return [
            *[await guests.diagnose(check, trial.subject) for check in guests.CHECKS],
            *[await guests.diagnose(check, trial) for check in own],
        ]


async def randomness(trial: _Trial) -> None:
    """two forks draw different random numbers"""
    drawn = set()
    for role in ("one", "other"):
        fork = await provision(trial.episode, role, trial.where.blueprint)
        subject = replace(trial.subject, guest=fork.machine)
        drawn.add(await subject.run(subject.script("draw")))
        await fork.release()
    expect(len(drawn), 2, "the number of different draws is")


async def screen(trial: _Trial) -> None:
    """its screen is painted"""
    from PIL import Image

    picture = Image.open(io.BytesIO(await trial.where.machine.screen.picture()))
    if picture.getcolors(4):
        raise GuestError("it has at most four colours")


async def keyboard(trial: _Trial) -> None:
    """it answers the keyboard with its lamps, so that typing can lose no key"""
    expect(await trial.where.machine.desk.has_lamps(), True, "that they answer is")


async def snapshots(trial: _Trial) -> None:
    """a new machine starts from a snapshot of its disk, and finds the last file written"""
    episode, machine, path = (
        trial.episode,
        trial.where.machine,
        f"{trial.subject.account.home}/last",
    )
    await trial.subject.on_file("write", path, b"kept")
    await machine.settle()
    disk = episode.held.enter_context(episode.engine.state.workspace.directory()) / SCRATCH
    await machine.snapshot(disk, None)
    await trial.where.release()
    reader = await provision_on(episode, "reader", trial.where.blueprint, disk)
    expect(
        await replace(trial.subject, guest=reader.machine).on_file("read", path), b"kept", "it has"
    )
