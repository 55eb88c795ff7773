"""The stored images, and getting those that are missing."""

import re
import shutil
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from appliance import digests
from appliance.documents import write_json
from appliance.errors import AleError, BaseImageError, HostError, RefusedError
from appliance.host import locks
from appliance.host.programs import ProgramError
from appliance.host.state import State
from appliance.host.threads import in_thread
from appliance.imaging import archives, recipes
from appliance.imaging.buildah import Buildah
from appliance.imaging.building import BASES, Build, Builder
from appliance.imaging.image import DISK, RECORD, Config, Image, ImageRecord, is_sound
from appliance.imaging.references import Reference
from appliance.imaging.stand_ins import stand_in_for
from appliance.taskspec.dockerfile import Dockerfile
from appliance.taskspec.model import ImageSource
from appliance.taskspec.tree import Tree

BuildLog = Callable[[str, bytes], None]
"""Told the name of the image being built, and the next of its output."""

_LOAD = "load an archive of it with `ale image load`"


class Library:
    def __init__(self, state: State) -> None:
        self._state = state
        self.store = state.store("images")

    def __iter__(self) -> Iterator[Image]:
        return iter(self.store.read_all(Image.at))

    def recipe(self, name: str, log: BuildLog) -> AbstractAsyncContextManager[Image]:
        return self._built(name, recipes.source_of(name), log, is_shipped=True)

    def for_task(
        self, name: str, source: ImageSource, log: BuildLog, *, stand_ins: bool = False
    ) -> AbstractAsyncContextManager[Image]:
        """With `stand_ins` nothing is pulled. An image that is on this host needs no stand-in."""
        if not (named := source.reference):
            return self._built(name, source, log, stand_ins=stand_ins)
        if recipe := recipes.named_by(named):
            return self.recipe(recipe, log)
        if stand_ins and source.dockerfile in source.context and not self.has(named):
            return self._built(name, source.as_built, log, stand_ins=True, in_place_of=[named])
        return self._built(
            name,
            replace(source, context=Tree(), arguments={}, target=None),
            log,
            stand_ins=stand_ins,
        )

    def has(self, written: str) -> bool:
        """Whether a base of this name has been pulled or loaded."""
        return (self.store.root / _key(Reference.parse(written))).exists()

    def imported(self, written: str) -> Image:
        """The newest of this name. A registry's or a disk's name stands for its last word."""
        last_word = re.sub(r"[:@].*|\.qcow2$", "", written.rpartition("/")[2])
        found = [
            i for i in self if (i.record.origin, i.record.name) == ("imported", last_word.lower())
        ]
        if not found:
            advice = f"`ale image import DISK --name {last_word.lower()}` makes one"
            raise RefusedError(f"there is no imported image {last_word}; {advice}")
        return max(found, key=lambda image: image.record.created_at)

    @contextmanager
    def lease(self, key: str) -> Iterator[Image]:
        with self.store.lease(key) as folder:
            if not folder:
                raise HostError(f"image {digests.short(key)} is no longer on this host")
            if not is_sound(folder):
                raise HostError(f"image {digests.short(key)} has been damaged since it was stored")
            yield Image.at(folder)

    async def load(self, archive: Path, name: str | None, log: BuildLog) -> list[Image]:
        """Each image in an archive becomes the base that its name means, in place of any other."""
        found = await in_thread(archives.images_in, archive)
        if name and len(found) > 1:
            raise AleError(f"{archive} holds {len(found)} images, so --name cannot name one")
        if not (name or all(each.names for each in found)):
            raise AleError(f"an image in {archive} has no name; give it one with --name")
        loaded = []
        with self._state.workspace.directory() as work, self._building():
            copy = shutil.copytree if archive.is_dir() else shutil.copyfile
            await in_thread(copy, archive, work / "archive")
            self._state.account.give(work / "archive")
            for each in found:
                url = f"{each.transport}:archive{each.place}"
                for reference in map(Reference.parse, [name] if name else each.names):
                    loaded.append(await self._replace(reference, url, work, log))
        return loaded

    async def trim_builder(self) -> None:
        """Drop the layers and bases of images that are no longer stored, unless a build is on."""
        with locks.if_free(self._state.directory("builder")) as idle:
            if idle:
                await self._buildah.keep_only({image.key for image in self})
                bases = self._state.store(BASES)
                for key, links in bases.read_all(lambda f: (f.name, (f / DISK).stat().st_nlink)):
                    if links == 1:
                        bases.remove(key)

    @cached_property
    def _buildah(self) -> Buildah:
        return Buildah(self._state)

    @contextmanager
    def _building(self) -> Iterator[None]:
        with locks.shared(self._state.directory("builder")):
            yield

    @asynccontextmanager
    async def _built(
        self,
        name: str,
        source: ImageSource,
        log: BuildLog,
        *,
        is_shipped: bool = False,
        stand_ins: bool = False,
        in_place_of: Sequence[str] = (),
    ) -> AsyncIterator[Image]:
        async def make(draft: Path) -> None:
            await Builder(self._state, self._buildah).make(build, partial(log, name), draft)

        dockerfile = Dockerfile(source)
        async with AsyncExitStack() as leases:
            bases = {
                written: await leases.enter_async_context(self._base(written, log, stand_ins))
                for written in dockerfile.images
            }
            replaced = [n for n, base in bases.items() if base.record.name.startswith("stand-in/")]
            build = Build(name, source, dockerfile, bases, [*in_place_of, *replaced], is_shipped)
            with self._building():
                folder = await leases.enter_async_context(
                    self.store.obtain(build.key, make, is_sound)
                )
            yield Image.at(folder)

    def _base(
        self, written: str, log: BuildLog, stand_ins: bool
    ) -> AbstractAsyncContextManager[Image]:
        if recipe := recipes.named_by(written):
            return self.recipe(recipe, log)
        reference = Reference.parse(written)
        if not stand_ins or self.has(written):
            return self._pulled(reference, log)
        if not (stand_in := stand_in_for(reference)):
            advice = f"{_LOAD}, or leave out --stand-ins so that it is pulled"
            raise BaseImageError(f"there is no stand-in for {reference}; {advice}")
        source = recipes.source_of_stand_in(stand_in)
        return self._built(stand_in.name, source, log, is_shipped=True, stand_ins=True)

    @asynccontextmanager
    async def _pulled(self, reference: Reference, log: BuildLog) -> AsyncIterator[Image]:
        async def pull(draft: Path) -> None:
            key, told = _key(reference), partial(log, str(reference))
            try:
                found = await self._buildah.pull(
                    reference.url, key, told, is_plain=reference.is_on_this_host
                )
            except ProgramError as error:
                raise BaseImageError(
                    f"{reference} could not be pulled; {_LOAD}, or give --stand-ins to build the "
                    f"common bases from recipes:\n{error.output.splitlines()[-1]}"
                ) from None
            _record_base(draft, reference, "pulled", found)

        async with AsyncExitStack() as lease:
            with self._building():
                folder = await lease.enter_async_context(self.store.obtain(_key(reference), pull))
            yield Image.at(folder)

    async def _replace(self, reference: Reference, url: str, work: Path, log: BuildLog) -> Image:
        key = _key(reference)
        if (self.store.root / key).exists() and self.store.is_leased(key):
            raise RefusedError(f"{reference} is in use; try again when its run has ended")
        try:
            found = await self._buildah.pull(url, key, partial(log, str(reference)), cwd=work)
        except ProgramError as error:
            raise AleError(f"{reference} could not be loaded:\n{error.output}") from None
        with self._state.workspace.directory() as draft:
            _record_base(draft, reference, "loaded", found)
            self.store.remove(key)
            await in_thread(self.store.publish, draft, key)
        return Image.at(self.store.root / key)


def _key(reference: Reference) -> str:
    return digests.hex_of(digests.of_value(["base", str(reference)]))


def _record_base(
    draft: Path, reference: Reference, origin: Literal["pulled", "loaded"], image_id: str
) -> None:
    record = ImageRecord(
        name=str(reference),
        origin=origin,
        created_at=datetime.now(UTC),
        source_digest=digests.of_value(str(reference)),
        bases={},
        files={},
        digest=digests.PREFIX + image_id,
        config=Config(),
    )
    write_json(draft / RECORD, record)
