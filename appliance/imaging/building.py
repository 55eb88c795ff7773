"""Build one image, whose bases are stored, and write its disk."""

import asyncio
import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from appliance import digests
from appliance.documents import read_text, write_json
from appliance.errors import BuildError, HostError
from appliance.host.programs import ProgramError
from appliance.host.state import State
from appliance.host.store import changed_since
from appliance.host.threads import in_thread
from appliance.imaging import recipes
from appliance.imaging.buildah import Buildah, Log, tag
from appliance.imaging.config import read_config
from appliance.imaging.image import (
    BASE_DISK,
    BUNDLE_ARCHIVE,
    DISK,
    FOR_DISPLAY,
    INITRAMFS,
    KERNEL,
    RECORD,
    RUNTIME,
    Config,
    Image,
    ImageRecord,
)
from appliance.taskspec.dockerfile import Dockerfile
from appliance.taskspec.model import ImageSource

BASES = "bases"
"""The store of the disks that tasks' images are laid over. An image has a hard link to one."""

_METHOD = 1
_DIGEST = "digest"


@dataclass(frozen=True)
class Build:
    name: str
    source: ImageSource
    dockerfile: Dockerfile
    bases: dict[str, Image]
    """By their names in the Dockerfile."""
    stand_ins: list[str]
    is_shipped: bool

    @property
    def base_digests(self) -> dict[str, str]:
        return {name: base.record.digest for name, base in self.bases.items()}

    @property
    def key(self) -> str:
        inputs = [_METHOD, self.is_shipped, self.source.digest, self.base_digests]
        unusual = {"stand_ins": self.stand_ins, "no_python": not self.source.finds_python}
        inputs += [[name, value] for name, value in unusual.items() if value]
        return digests.hex_of(digests.of_value(inputs))


class Builder:
    def __init__(self, state: State, buildah: Buildah) -> None:
        self._state = state
        self._buildah = buildah

    async def make(self, build: Build, log: Log, draft: Path) -> None:
        blame = HostError if build.is_shipped else BuildError
        try:
            with self._state.workspace.directory() as work:
                async with asyncio.timeout(build.source.timeout_sec):
                    await self._build(build, log, work)
                config, files = await self._export(build, log, work / "out", draft)
        except ProgramError as error:
            raise blame(f"the image of {build.name} did not build:\n{error.output}") from None
        except TimeoutError:
            limit = f"build_timeout_sec ({build.source.timeout_sec:g} s)"
            raise blame(f"the image of {build.name} did not build within {limit}") from None
        for file in draft.iterdir():
            files[file.name] = files.get(file.name) or await in_thread(digests.of_file, file)
        record = ImageRecord(
            name=build.name,
            created_at=datetime.now(UTC),
            source_digest=build.source.digest,
            bases=build.base_digests,
            stand_ins=build.stand_ins,
            files=files,
            digest=digests.of_value([files, config.model_dump(mode="json")]),
            config=config,
        )
        write_json(draft / RECORD, record)

    async def _build(self, build: Build, log: Log, work: Path) -> None:
        source = build.source
        text, heredocs = build.dockerfile.render({n: tag(b.key) for n, b in build.bases.items()})
        await in_thread(source.context.copy_to, work / "context")
        for name, content in {"Dockerfile": text, **_below("heredocs", heredocs)}.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(content, "utf-8")
            (work / name).chmod(0o755)
        for each in work.iterdir():
            self._state.account.give(each)
        if build.is_shipped and recipes.BOOTSTRAP in source.context:
            await self._buildah.bootstrap(work / "context" / recipes.BOOTSTRAP, source, log)
        await self._buildah.build(work, build.key, source, log)

    async def _export(
        self, build: Build, log: Log, out: Path, draft: Path
    ) -> tuple[Config, dict[str, str]]:
        """Its configuration, and those of its files' digests that are known."""
        out.mkdir()
        export = partial(self._buildah.export, out, log)
        if build.name == recipes.BOOT:
            await export("files", tag=tag(build.key))
            kinds = (name + kind for name in (KERNEL, INITRAMFS) for kind in ("", FOR_DISPLAY))
            for name in (*kinds, RUNTIME):
                (out / name).rename(draft / name)
            return Config(), {}
        if build.is_shipped and build.name.endswith(recipes.FOR_WINDOWS):
            await export("archive", tag=tag(build.key), file=BUNDLE_ARCHIVE)
            (out / BUNDLE_ARCHIVE).rename(draft / BUNDLE_ARCHIVE)
            return Config(), {}
        base = None if build.is_shipped else build.bases.get(build.dockerfile.base or "")
        wanted = {"base": base and tag(base.key), "finds_python": build.source.finds_python}
        await export("image", tag=tag(build.key), disk=DISK, **wanted)
        (out / DISK).rename(draft / DISK)
        facts, known = json.loads(read_text(out / "facts.json")), {}
        if base and facts["deleted"] is not None:
            known[BASE_DISK] = await self._link_base(base, facts["deleted"], log, draft / BASE_DISK)
        return read_config(facts["config"], facts["python"]), known

    async def _link_base(self, base: Image, deleted: list[str], log: Log, link: Path) -> str:
        """Images that delete the same files of a base share one disk of it, which lacks those."""
        if not deleted and DISK in base.record.files:
            os.link(base.disk, link)
            return base.record.files[DISK]

        async def write(draft: Path) -> None:
            with self._state.workspace.directory() as out:
                request = {"tag": tag(base.key), "disk": DISK, "deleted": deleted}
                await self._buildah.export(out, log, "base", **request)
                (out / DISK).rename(draft / DISK)
            (draft / _DIGEST).write_text(await in_thread(digests.of_file, draft / DISK))

        key = digests.hex_of(digests.of_bytes(json.dumps([base.record.digest, deleted]).encode()))
        async with self._state.store(BASES).obtain(key, write, _is_unchanged) as folder:
            os.link(folder / DISK, link)
            return read_text(folder / _DIGEST)


def _is_unchanged(base: Path) -> bool:
    return not changed_since(base / _DIGEST, [DISK])


def _below(folder: str, files: dict[str, str]) -> dict[str, str]:
    return {f"{folder}/{name}": text for name, text in files.items()}
