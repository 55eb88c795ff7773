"""What a thread that is waiting to open a file has asked for, read from the guest agent's /proc."""

import os
import struct

# For each call that opens a file: which arguments are its folder, path, argv and flags.
_OPENING_CALLS: dict[int, tuple[int | None, ...]] = {
    2: (None, 0, None, 1),
    257: (0, 1, None, 2),
    437: (0, 1, None, None),
}
_OPENING_CALLS |= {59: (None, 0, 1, None), 322: (0, 1, 2, None)}
_HERE = -100 & 0xFFFF_FFFF
_MOST_ARGUMENTS = 256
_PAGE = 4096


class Thread:
    """Every method raises OSError if it has gone."""

    def __init__(self, proc: int, number: int) -> None:
        self._proc = proc
        self.number = number

    def read(self, name: str) -> str:
        file = os.open(f"{self.number}/{name}", os.O_RDONLY, dir_fd=self._proc)
        try:
            return os.fsdecode(os.read(file, 64 * _PAGE))
        finally:
            os.close(file)

    def link(self, name: str) -> str:
        return os.readlink(f"{self.number}/{name}", dir_fd=self._proc)

    @property
    def group(self) -> str:
        return self.read("cgroup").strip().partition("/")[2]

    @property
    def argv(self) -> list[str]:
        return self.read("cmdline").split("\0")[:-1]

    def whole(self, path: str) -> str:
        """As it is written, with no link followed."""
        return os.path.normpath(path if path.startswith("/") else f"{self.link('cwd')}/{path}")

    def request(self) -> tuple[str | None, list[str], bool]:
        """The path that it gave, the arguments of what it starts, and whether it writes."""
        while (call := self.read("syscall").split())[0] == "running":
            os.sched_yield()
        if not (places := _OPENING_CALLS.get(int(call[0]))):
            return None, [], False
        folder, path, argv, flags = (None if at is None else int(call[1 + at], 16) for at in places)
        memory = os.open(f"{self.number}/mem", os.O_RDONLY, dir_fd=self._proc)
        try:
            name, arguments = _text(memory, path or 0), _texts(memory, argv) if argv else []
        finally:
            os.close(memory)
        if folder is not None and (descriptor := folder & 0xFFFF_FFFF) != _HERE:
            name = os.path.join(self.link(f"fd/{descriptor}"), name)
        return self.whole(name), arguments, bool((flags or 0) & (os.O_WRONLY | os.O_RDWR))


def _text(memory: int, address: int) -> str:
    return os.fsdecode(os.pread(memory, _PAGE, address).partition(b"\0")[0])


def _texts(memory: int, address: int) -> list[str]:
    table, found = os.pread(memory, 8 * _MOST_ARGUMENTS, address), []
    for (pointer,) in struct.iter_unpack("Q", table[: len(table) // 8 * 8]):
        if not pointer:
            break
        found.append(_text(memory, pointer))
    return found
