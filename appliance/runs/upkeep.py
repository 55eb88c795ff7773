"""Free disk space. Records are never touched, nor an image that a kept snapshot needs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from appliance import digests
from appliance.errors import AleError, RefusedError
from appliance.host.state import State
from appliance.host.store import Store, disk_usage
from appliance.imaging.image import Image
from appliance.imaging.library import Library
from appliance.vm.snapshots import Snapshots

_DAY_SEC = 24 * 60 * 60


@dataclass(frozen=True)
class Garbage:
    kind: str
    id: str
    name: str
    size_bytes: int
    reason: str

    @classmethod
    def at(cls, folder: Path, kind: str, name: str, reason: str = "as asked") -> Self:
        size = Image.at(folder).size_bytes if kind == "image" else disk_usage(folder)
        return cls(kind, digests.short(folder.name), name, size, reason)


async def collect_garbage(state: State, unused_days: float, *, dry_run: bool) -> list[Garbage]:
    """What was removed or, in a dry run, what would be."""
    snapshots, library = Snapshots(state), Library(state)
    unused = f"not used for {unused_days:g} days"
    since = time.time() - unused_days * _DAY_SEC
    garbage = []

    def sweep(store: Store, kind: str, folder: Path, name: str, reason: str) -> bool:
        found = Garbage.at(folder, kind, name, reason)
        if gone := dry_run or store.remove(folder.name):
            garbage.append(found)
        return gone

    # Listed before the snapshots are: an episode lets go of its image only after taking its own.
    idle_images = [Image.at(folder) for folder in _idle(library.store, since)]
    pruned = {
        old.digest
        for old in snapshots.over_quota()
        if sweep(snapshots.store, "snapshot", old.folder, old.record.episode_id, "over the quota")
    }
    needed = {key for kept in snapshots if kept.digest not in pruned for key in kept.images}
    names = {image.record.name for image in library if image.record.origin == "imported"}
    needed |= {library.imported(name).key for name in names}
    for image in idle_images:
        if image.key not in needed and image.record.origin != "loaded":
            sweep(library.store, "image", image.folder, image.record.name, unused)
    for kind in ("template", "disk"):
        for folder in _idle(store := state.store(f"{kind}s"), since):
            sweep(store, kind, folder, "", unused)
    if not dry_run:
        state.workspace.sweep()
        await library.trim_builder()
    return garbage


def _idle(store: Store, since: float) -> Iterator[Path]:
    for folder, used in store.read_all(lambda folder: (folder, folder.stat().st_mtime)):
        if used <= since and not store.is_leased(folder.name):
            yield folder


async def remove_images(state: State, references: list[str]) -> list[Garbage]:
    """Remove images by name or by the start of their id. All are checked before any goes."""
    library = Library(state)
    images = {image.key: image for name in references for image in _matching(library, name)}
    for snapshot in Snapshots(state):
        for key in snapshot.images & images.keys():
            raise RefusedError(
                f"the snapshot of {snapshot.record.episode_id} needs {_label(images[key])}; "
                "remove that first, with `ale snapshot rm`"
            )
    garbage = [Garbage.at(image.folder, "image", image.record.name) for image in images.values()]
    for image in images.values():
        if not library.store.remove(image.key):
            raise RefusedError(f"{_label(image)} is in use; try again when its run has ended")
    await library.trim_builder()
    return garbage


def remove_snapshots(state: State, references: list[str]) -> list[Garbage]:
    snapshots = Snapshots(state)
    found = snapshots.find(references)
    for snapshot in found:
        if snapshot.is_pinned:
            raise RefusedError(f"the snapshot of {snapshot.record.episode_id} is pinned; unpin it")
    garbage = [Garbage.at(each.folder, "snapshot", each.record.episode_id) for each in found]
    for snapshot in found:
        if not snapshots.store.remove(snapshot.folder.name):
            raise RefusedError(f"the snapshot of {snapshot.record.episode_id} is in use")
    return garbage


def _matching(library: Library, reference: str) -> list[Image]:
    wanted = reference.lower()
    by_name = [image for image in library if image.record.name.lower() == wanted]
    by_id = [image for image in library if image.key.startswith(wanted)]
    if not (by_name or (wanted and len(by_id) == 1)):
        raise AleError(f"{reference!r} is not the name or id of one image; see `ale image list`")
    return by_name or by_id


def _label(image: Image) -> str:
    return f"image {digests.short(image.key)} ({image.record.name})"
