"""`ale assets`: get the bulk data that tasks declare, and keep only what has its pinned sum."""

import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from appliance import digests
from appliance.errors import AleError
from appliance.taskspec.assets import Asset
from appliance.taskspec.load import open_folder
from appliance.taskspec.variables import Passed

_AT_ONCE = 8
_SILENCE_SEC = 30
_MOST_NAMED = 5


@dataclass(frozen=True)
class Stock:
    files: int
    fetched: int
    size_bytes: int


def fetch(tasks: list[Path], source: Path | None) -> Stock:
    """From anywhere below `source`, or else from their URLs. A stored file is checked again."""
    if source and not source.is_dir():
        raise AleError(f"{source} is not a folder, so it has no assets")
    declared: dict[str, Asset] = {}
    for task in tasks:
        for asset in open_folder(task, Passed()).declared_assets():
            declared.setdefault(asset.sha256, asset)
    wanted = [asset for asset in declared.values() if not _is(asset, asset.stored)]
    by_name = defaultdict(list)
    for path in source.rglob("*") if source and wanted else ():
        by_name[path.name.lower()].append(path)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        outcomes = pool.map(partial(_get, source, by_name), wanted)
    if problems := [problem for problem in outcomes if problem]:
        advice = "" if source else "; name a folder that has them with --from or ALE_ASSETS"
        lines = "".join(f"\n  {problem}" for problem in problems[:_MOST_NAMED])
        raise AleError(f"{len(problems)} of {len(declared)} files are missing{advice}:{lines}")
    size = sum(asset.stored.stat().st_size for asset in declared.values())
    return Stock(len(declared), len(wanted), size)


def _is(asset: Asset, path: Path) -> bool:
    return path.is_file() and digests.hex_of(digests.of_file(path)) == asset.sha256


def _get(source: Path | None, by_name: dict[str, list[Path]], asset: Asset) -> str | None:
    """What went wrong, if anything."""
    namesakes = by_name.get(PurePosixPath(asset.name).name.lower(), [])
    places = [path.resolve().as_uri() for path in namesakes] if source else [asset.url]
    problem = f"{asset.name} is not in {source}" if source else f"{asset.name} has no URL"
    asset.stored.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=asset.stored.parent, prefix=".") as scratch:
        draft = Path(scratch, "draft")
        for url in filter(None, places):
            try:
                with urlopen(url, timeout=_SILENCE_SEC) as body, draft.open("wb") as file:
                    shutil.copyfileobj(body, file)
            except (OSError, HTTPException, ValueError) as error:
                problem = f"{url}: {error}"
                continue
            if _is(asset, draft):
                draft.replace(asset.stored)
                return None
            problem = f"{url} has another sum: it is another version, or its line endings changed"
    return problem
