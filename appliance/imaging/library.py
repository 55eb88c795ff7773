"""The stored images, and building those that are missing."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from appliance import digests
from appliance.documents import write_json
from appliance.errors import BuildError, HostError
from appliance.host import locks
from appliance.host.programs import ProgramError
from appliance.host.state import State
from appliance.host.threads import in_thread
from appliance.imaging import recipes
from appliance.imaging.buildah import Buildah
from appliance.imaging.image import (
    DISK,
    FOR_DISPLAY,
    INITRAMFS,
    KERNEL,
    RECORD,
    Config,
    Image,
    ImageRecord,
)
from appliance.taskspec.model import ImageSource

BuildLog = Callable[[str, bytes], None]
"""Told the name of the image being built, and the next of its output."""

_BUILD_METHOD = 1


@dataclass(frozen=True)
class _Build:
    name: str
    source: ImageSource
    bases: dict[str, Image]
    is_shipped: bool

    @property
    def base_digests(self) -> dict[str, str]:
        return {name: base.record.digest for name, base in self.bases.items()}

    @property
    def key(self) -> str:
        inputs = [_BUILD_METHOD, self.is_shipped, self.source.digest, self.base_digests]
        return digests.hex_of(digests.of_value(inputs))


class Library:
    def __init__(self, state: State) -> None:
        self._state = state
        self.store = state.store("images")

    def __iter__(self) -> Iterator[Image]:
        return iter(self.store.read_all(Image.at))

    def recipe(self, name: str, log: BuildLog) -> AbstractAsyncContextManager[Image]:
        return self._obtain(name, recipes.source_of(name), log, is_shipped=True)

    def for_task(
        self, name: str, source: ImageSource, log: BuildLog
    ) -> AbstractAsyncContextManager[Image]:
        if (reference := (source.reference or "").removesuffix(":latest")) in recipes.names():
            return self.recipe(reference, log)
        return self._obtain(name, source, log, is_shipped=False)

    @contextmanager
    def lease(self, key: str) -> Iterator[Image]:
        with self.store.lease(key) as folder:
            if not folder:
                raise HostError(f"image {digests.short(key)} is no longer on this host")
            yield Image.at(folder)

    async def trim_builder(self) -> None:
        """Drop buildah's layers for images that are no longer stored, unless a build is on."""
        with locks.if_free(self._state.directory("builder")) as idle:
            if idle:
                await self._buildah.keep_only({image.key for image in self})

    @cached_property
    def _buildah(self) -> Buildah:
        return Buildah(self._state)

    @asynccontextmanager
    async def _obtain(
        self, name: str, source: ImageSource, log: BuildLog, *, is_shipped: bool
    ) -> AsyncIterator[Image]:
        async with AsyncExitStack() as leases:
            bases = {
                base: await leases.enter_async_context(self.recipe(base, log))
                for base in recipes.named_in(recipes.dockerfile_of(source))
                if base != name
            }
            build = _Build(name, source, bases, is_shipped)
            with locks.shared(self._state.directory("builder")):
                lease = self.store.obtain(build.key, partial(self._make, build, log))
                folder = await leases.enter_async_context(lease)
            yield Image.at(folder)

    async def _make(self, build: _Build, log: BuildLog, draft: Path) -> None:
        blame = HostError if build.is_shipped else BuildError
        try:
            async with asyncio.timeout(build.source.timeout_sec):
                config = await self._build(build, partial(log, build.name), draft)
        except ProgramError as error:
            raise blame(f"the image of {build.name} did not build:\n{error.output}") from None
        except TimeoutError:
            limit = f"build_timeout_sec ({build.source.timeout_sec:g} s)"
            raise blame(f"the image of {build.name} did not build within {limit}") from None
        files = {file.name: await in_thread(digests.of_file, file) for file in draft.iterdir()}
        record = ImageRecord(
            name=build.name,
            created_at=datetime.now(UTC),
            source_digest=build.source.digest,
            bases=build.base_digests,
            files=files,
            digest=digests.of_value([files, config.model_dump(mode="json")]),
            config=config,
        )
        write_json(draft / RECORD, record)

    async def _build(self, build: _Build, log: Callable[[bytes], None], draft: Path) -> Config:
        with self._state.workspace.directory() as work:
            context, out = work / "context", work / "out"
            out.mkdir()
            await in_thread(build.source.context.copy_to, context)
            (context / "Dockerfile").write_text(recipes.dockerfile_of(build.source), "utf-8")
            self._state.account.give(context)
            if build.is_shipped and recipes.BOOTSTRAP in build.source.context:
                await self._buildah.bootstrap(context / recipes.BOOTSTRAP, log)
            bases = {name: base.key for name, base in build.bases.items()}
            await self._buildah.build(context, build.key, bases, log)
            if build.name == recipes.BOOT:
                await self._buildah.with_mounted(build.key, 'cp "$root"/* .', out, log)
                config, products = (
                    Config(),
                    [n + s for n in (KERNEL, INITRAMFS) for s in ("", FOR_DISPLAY)],
                )
            else:
                config, products = await self._buildah.export_disk(build.key, out, log), [DISK]
            for name in products:
                (out / name).rename(draft / name)
            return config
