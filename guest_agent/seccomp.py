"""The system calls that no process of a task's may make, whatever capabilities it has."""

import errno
import struct

from guest_agent import kernel

# By their numbers on x86-64 and on i386. Each opens a large part of the kernel that a task in a
# container could not use either.
_DENIED = {
    "mount": (165, 21),
    "umount2": (166, 52),
    "pivot_root": (155, 217),
    "unshare": (272, 310),
    "setns": (308, 346),
    "init_module": (175, 128),
    "finit_module": (313, 350),
    "kexec_load": (246, 283),
    "reboot": (169, 88),
    "add_key": (248, 286),
    "request_key": (249, 287),
    "keyctl": (250, 288),
    "bpf": (321, 357),
    "perf_event_open": (298, 336),
    "userfaultfd": (323, 374),
    "fanotify_init": (300, 338),
    "open_by_handle_at": (304, 342),
    "syslog": (103, 103),
}
_IO_URING_AND_NEW_MOUNTS = range(425, 434)
_X32 = 0x4000_0000
_X86_64 = 0xC000_003E

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE = 0, 4
_ALLOW, _DENY = 0x7FFF_0000, 0x0005_0000 | errno.EPERM


def _rules(numbers: list[int]) -> list[tuple[int, int, int, int]]:
    """A row is an opcode, the rows to skip if it holds and if it does not, and a constant."""
    end, newest = len(numbers), _IO_URING_AND_NEW_MOUNTS
    return [
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, end + 3, 0, _X32),
        (_IF_AT_LEAST, end + 1, 0, newest.stop),
        (_IF_AT_LEAST, end + 1, 0, newest.start),
        *((_IF_EQUAL, end - at, 0, number) for at, number in enumerate(numbers)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _DENY),
    ]


_wide, _narrow = (_rules(list(numbers)) for numbers in zip(*_DENIED.values(), strict=True))
_FILTER = b"".join(
    struct.pack("HBBI", *row)
    for row in [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 0, len(_wide), _X86_64), *_wide, *_narrow]
)


def confine() -> None:
    kernel.filter_calls(_FILTER)
