"""What differs between a Linux and a Windows machine, as the host sees them.

A path in a machine is POSIX's everywhere on the host: on Windows `/Users/user` is on C:, and
`/E:/data` on E:. Only what a program in the machine reads is made native.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath
from typing import Literal

Os = Literal["linux", "windows"]
FileCall = Literal["read", "write", "is_file", "is_folder", "list", "make_folder", "remove_folder"]

WINDOWS_PYTHON = "/Program Files/ALE"
"""The folder of the guest agent's own Python, which any account can run."""

_POWERSHELL = ("powershell.exe", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass")
_IN_UTF8 = "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new(); "

_BASH_CALLS: dict[FileCall, str] = {
    "read": 'head -c "$2" <"$file"',
    "write": 'mkdir -p -- "$(dirname -- "$file")" && cat >"$file"',
    "is_file": 'test -f "$file"',
    "is_folder": 'test -d "$file"',
    "list": r'cd -- "$file" && shopt -s dotglob nullglob && printf "%s\0" *',
    "make_folder": 'mkdir -p -- "$file"',
    "remove_folder": 'rm -r -- "$file"',
}
_PYTHON_CALLS: dict[FileCall, str] = {
    "read": "out(open(file, 'rb').read(int(sys.argv[2])))",
    "write": "os.makedirs(os.path.dirname(file), exist_ok=True); "
    "open(file, 'wb', 0).write(sys.stdin.buffer.read())",
    "is_file": "sys.exit(not os.path.isfile(file))",
    "is_folder": "sys.exit(not os.path.isdir(file))",
    "list": r"out('\0'.join(os.listdir(file)).encode())",
    "make_folder": "os.makedirs(file, exist_ok=True)",
    "remove_folder": "import shutil; shutil.rmtree(file)",
}


@dataclass(frozen=True)
class System:
    os: Os
    title: str
    shell_name: str
    root_only: str
    suffixes: tuple[str, ...]
    """Of a stage's script."""
    variables: Mapping[str, str]
    power_off: tuple[str, ...]

    def native(self, path: str) -> str:
        return path

    def portable(self, written: str) -> str:
        """From a path as a task's author writes it."""
        return written

    def shell(self, script: str) -> list[str]:
        """In the agent's working directory, if it has not removed that."""
        return ["bash", "-c", f'cd -- "$ALE_WORKDIR"; {script}']

    def command_line(self, line: str) -> list[str]:
        """As the system's own interpreter runs it, in whatever folder it is started."""
        return ["bash", "-c", line]

    def file_call(self, call: FileCall, path: str, most_bytes: int = 0) -> list[str]:
        script = f'file=$1; [[ $1 != "~/"* ]] || file=~/${{1:2}}; {_BASH_CALLS[call]}'
        return [*self.shell(script), "bash", path, str(most_bytes)]


class _Windows(System):
    def native(self, path: str) -> str:
        return str(PureWindowsPath("C:/", re.sub(r"^/(?=[A-Za-z]:)", "", path)))

    def portable(self, written: str) -> str:
        path = written.replace("\\", "/")
        if drive := re.match(r"([A-Za-z]):/", path):
            return path[2:] if drive[1] in "cC" else f"/{drive[1].upper()}{path[1:]}"
        return path

    def shell(self, script: str) -> list[str]:
        start = f"{_IN_UTF8}Set-Location -LiteralPath $env:ALE_WORKDIR; "
        return [*_POWERSHELL, "-Command", start + script]

    def command_line(self, line: str) -> list[str]:
        return ["cmd.exe", "/d", "/s", "/c", line]

    def file_call(self, call: FileCall, path: str, most_bytes: int = 0) -> list[str]:
        start = (
            "import os, sys; sys.tracebacklimit = 0; out = sys.stdout.buffer.write; "
            "file = os.path.join(os.environ['ALE_WORKDIR'], os.path.expanduser(sys.argv[1])); "
        )
        python = [f"{WINDOWS_PYTHON}/python.exe", "-X", "utf8", "-I", "-S"]
        return [*python, "-c", start + _PYTHON_CALLS[call], path, str(most_bytes)]


LINUX = System(
    os="linux",
    title="Linux",
    shell_name="bash",
    root_only="/opt/ale",
    suffixes=(".sh",),
    variables={"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
    power_off=("systemctl", "poweroff"),
)
WINDOWS = _Windows(
    os="windows",
    title="Windows",
    shell_name="PowerShell",
    root_only="/ProgramData/ALE",
    suffixes=(".ps1", ".bat"),
    variables={},
    power_off=("shutdown.exe", "/s", "/f", "/t", "1"),
)
SYSTEMS: Mapping[str, System] = {system.os: system for system in (LINUX, WINDOWS)}


def interpreter(script: str) -> list[str]:
    """What runs a script of this name. On Windows the name is a native path."""
    match PurePosixPath(script).suffix.lower():
        case ".ps1":
            return [*_POWERSHELL, "-File", script]
        case ".bat":
            return ["cmd.exe", "/d", "/c", script]
    return ["bash", script]


def as_interpreted(script: str, text: str) -> str:
    """Windows PowerShell reads UTF-8 only after a mark, and cmd loses its place without CRLF."""
    match PurePosixPath(script).suffix.lower():
        case ".ps1":
            return f"\ufeff{text}"
        case ".bat":
            return text.replace("\n", "\r\n")
    return text
