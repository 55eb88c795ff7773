"""Runs one hook of an ALE-V1 task: `v1_driver.py DOMAIN/TASK/main.py VARIANT start|evaluate`.

Its session's calls go to the host, which makes them in the agent's machine. A message either way is
a line of JSON, and then as many bytes as its `size` says.
"""

import asyncio
import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

_DECORATORS = {"load": "tasks_config", "start": "setup_task", "evaluate": "evaluate_task"}


class Host:
    def __init__(self) -> None:
        """What the task's code prints or reads is then not on this channel."""
        self._answers, self._requests = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def tell(self, data: bytes = b"", **message: object) -> None:
        line = json.dumps(message | {"size": len(data)}, default=_plain)
        self._requests.write(line.encode() + b"\n" + data)
        self._requests.flush()

    def ask(self, data: bytes = b"", **message: object) -> tuple[Any, bytes]:
        self.tell(data, **message)
        answer = json.loads(self._answers.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer.get("value"), self._answers.read(answer["size"])


def _plain(value: Any) -> object:
    """Graders often return numpy's numbers."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Session:
    """As much of cua-bench's desktop session as the benchmark's tasks use."""

    def __init__(self, host: Host, os_type: str | None) -> None:
        self.os_type = os_type
        self.interface = self
        self._host = host

    def _call(self, call: str, argument: object, data: bytes = b"", **more: object) -> Any:
        value, content = self._host.ask(data, call=call, argument=str(argument), **more)
        return content if call == "read" else value

    async def file_exists(self, path: str) -> bool:
        return bool(self._call("is_file", path))

    async def directory_exists(self, path: str) -> bool:
        return bool(self._call("is_folder", path))

    async def list_dir(self, path: str) -> list[str]:
        return list(self._call("list", path))

    async def read_bytes(self, path: str) -> bytes:
        return bytes(self._call("read", path))

    async def read_file(self, path: str) -> str:
        return (await self.read_bytes(path)).decode()

    async def write_bytes(self, path: str, data: bytes) -> None:
        self._call("write", path, data)

    async def write_file(self, path: str, content: str) -> None:
        await self.write_bytes(path, content.encode())

    async def create_dir(self, path: str) -> None:
        self._call("make_folder", path)

    async def delete_dir(self, path: str) -> None:
        self._call("remove_folder", path)

    async def run_command(
        self, command: str, *, check: bool = True, timeout: float | None = None
    ) -> dict[str, Any]:
        done: dict[str, Any] = self._call("run", command, timeout=timeout)
        if check and done["return_code"]:
            raise RuntimeError(f"the command exited with {done['return_code']}: {done['stderr']}")
        return done | {"success": not done["return_code"]}

    shell_command, read_text, write_text = run_command, read_file, write_file


def _hook(module: ModuleType, name: str) -> Callable[..., Any] | None:
    marked = (f for f in vars(module).values() if getattr(f, "_td_type", "") == _DECORATORS[name])
    return getattr(module, name, None) or next(marked, None)


async def _call(hook: Callable[..., Any] | None, *arguments: object) -> Any:
    value = hook(*arguments) if hook else None
    return await value if inspect.isawaitable(value) else value


async def drive(host: Host, entry: str, number: int, name: str) -> object:
    sys.path[:0] = [str(Path.cwd()), str(Path("tasks", entry).resolve().parent)]
    module = importlib.import_module(f"tasks.{entry.removesuffix('.py').replace('/', '.')}")
    if missing := [each for each in ("load", "evaluate") if not _hook(module, each)]:
        raise LookupError(f"main.py has no {missing[0]}")
    if number >= len(variants := await _call(_hook(module, "load"))):
        raise LookupError(f"there is no variant {number}: the task has {len(variants)}, from 0")
    task = variants[number]
    about = task.metadata or {}
    os_type = (task.computer or {}).get("setup_config", {}).get("os_type")
    os_type = os_type and ("windows" if os_type.lower().startswith("win") else "linux")
    described = {"description": task.description, "name": about.get("variant_name") or "base"}
    host.ask(
        loaded=described | {"os": os_type, "needs_data": bool(about.get("requires_task_data"))}
    )
    return await _call(_hook(module, name), task, Session(host, os_type))


if __name__ == "__main__":
    host = Host()
    try:
        result = asyncio.run(drive(host, sys.argv[1], int(sys.argv[2]), sys.argv[3]))
        sys.stdout.flush()
        host.tell(result=result if sys.argv[3] == "evaluate" else None)
    except Exception:  # noqa: BLE001 (whatever the task's code raises is for the host to report)
        host.tell(failure=traceback.format_exc())
