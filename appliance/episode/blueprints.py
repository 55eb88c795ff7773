"""A task's environments, with their images built."""

from dataclasses import dataclass, replace

from appliance.episode import provenance
from appliance.episode.episode import Episode
from appliance.imaging import recipes
from appliance.imaging.image import Image
from appliance.taskspec.model import Environment


@dataclass(frozen=True)
class Blueprint:
    environment: Environment
    image: Image
    sidecars: tuple["Blueprint", ...] = ()
    bundle: Image | None = None
    """A harness's programs, for the machine that the agent works in."""

    @property
    def user(self) -> str:
        """Whom a container's commands run as, unless they name an account."""
        container = self.environment.container
        return (container and container.user) or self.image.record.config.user or "root"

    @property
    def has_desktop(self) -> bool:
        return self.image.record.config.desktop is not None

    @property
    def workdir(self) -> str:
        """Where a container's own process starts."""
        container = self.environment.container
        return (container and container.workdir) or self.image.record.config.workdir or "/"


@dataclass(frozen=True)
class Blueprints:
    solver: Blueprint
    verifier: Blueprint


async def build_blueprint(
    episode: Episode, environment: Environment, image: Image | None = None
) -> Blueprint:
    sidecars = [await build_blueprint(episode, each) for each in environment.sidecars]
    if not image:
        name = episode.task.image_name(environment)
        lease = episode.engine.image(
            name, environment, episode.log_build, stand_ins=episode.lock.allows_stand_ins
        )
        image = await episode.held.enter_async_context(lease)
    return Blueprint(environment, image, tuple(sidecars))


async def with_bundle(episode: Episode, blueprint: Blueprint, name: str | None) -> Blueprint:
    if not name:
        return blueprint
    name += recipes.FOR_WINDOWS * (blueprint.image.system.os == "windows")
    bundle = await episode.held.enter_async_context(
        episode.engine.library.recipe(name, episode.log_build)
    )
    agent = episode.lock.agent
    episode.note(
        bundle=provenance.of_image(bundle),
        agent=agent.model_copy(update={"integrity": agent.integrity or bundle.record.digest}),
    )
    return replace(blueprint, bundle=bundle)


async def with_verifier(episode: Episode, solver: Blueprint) -> Blueprints:
    """Every step's verifier is built up front: finding one broken later would waste the agent."""
    verifiers = {}
    for step in episode.task.steps:
        environment = step.grading.environment
        if step.grading.mode == "separate":
            is_solvers = environment.image.digest == episode.lock.task.environment_digest
            image = solver.image if is_solvers else None
            verifiers[step.name] = await build_blueprint(episode, environment, image)
    return Blueprints(solver, verifiers.get(episode.step.name, solver))
