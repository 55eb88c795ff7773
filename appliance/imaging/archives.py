"""The images in an archive that `docker save`, podman, skopeo or buildah wrote."""

import json
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from appliance import limits
from appliance.errors import AleError

_DOCKER, _OCI = "manifest.json", "index.json"
_FULL_NAME, _REFERENCE = "io.containerd.image.name", "org.opencontainers.image.ref.name"


class Archived(NamedTuple):
    transport: str
    place: str
    """What picks it out of its archive, after the archive's own path."""
    names: list[str]


def images_in(archive: Path) -> list[Archived]:
    try:
        listings = dict(_listings(archive))
        if _DOCKER in listings and archive.is_file():
            return [
                Archived("docker-archive", f":@{index}", image.get("RepoTags") or [])
                for index, image in enumerate(listings[_DOCKER])
            ]
        transport = "oci" if archive.is_dir() else "oci-archive"
        return [_in_oci(transport, m.get("annotations", {})) for m in listings[_OCI]["manifests"]]
    except (tarfile.TarError, ValueError, EOFError, LookupError, TypeError, AttributeError):
        raise AleError(f"{archive} is neither an OCI archive nor one from `docker save`") from None


def _in_oci(transport: str, notes: dict[str, str]) -> Archived:
    """The reference may be a whole name, or only a tag."""
    reference = notes.get(_REFERENCE, "")
    name = notes.get(_FULL_NAME) or (reference if {":", "/"} & set(reference) else None)
    return Archived(transport, f":{reference}" if reference else "", [name] if name else [])


def _listings(archive: Path) -> Iterator[tuple[str, Any]]:
    if archive.is_dir():
        if (archive / _OCI).is_file():
            yield _OCI, json.loads((archive / _OCI).read_bytes())
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            name = member.name.removeprefix("./")
            if name in (_DOCKER, _OCI) and member.isfile() and (file := tar.extractfile(member)):
                yield name, json.loads(file.read(limits.DOCUMENT_BYTES))
