"""Files on Windows: drives, reparse points and access lists."""

import ctypes
import msvcrt
import os
import re
import stat
import string
import sys
from contextlib import suppress
from ctypes import byref, wintypes
from typing import BinaryIO

from guest_agent import archive
from guest_agent.resident.windows.api import Handle, checked, function

assert sys.platform == "win32"

_ONLY_ADMINISTRATORS = "O:BAD:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"
_OWNER_AND_ACCESS = wintypes.DWORD(0x8000_0005)
_STANDS_FOR_A_NAME = 0x2000_0000
_FIXED_DRIVE = 3

_parse_access = checked("ConvertStringSecurityDescriptorToSecurityDescriptorW")
_set_access = checked("SetFileSecurityW")
_free = function("LocalFree", Handle)
_path_of = checked("GetFinalPathNameByHandleW", wintypes.DWORD)
_drive_type = function("GetDriveTypeW")


class _Files(archive.Files):
    def native(self, path: str) -> str:
        path = re.sub(r"^[/\\]+(?=[A-Za-z]:)", "", path)
        return os.path.normpath(os.path.join("C:\\", path))

    def portable(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path.replace("\\", "/"))
        return rest if drive.upper() == "C:" else f"/{drive}{rest}"

    def is_direct(self, path: str) -> bool:
        """A drive may itself stand for a folder."""
        while (parent := os.path.dirname(path)) != path:
            if self.is_link(os.lstat(path)):
                return False
            path = parent
        return True

    def is_link(self, status: os.stat_result) -> bool:
        """A junction is one too."""
        return bool(status.st_reparse_tag & _STANDS_FOR_A_NAME)

    def open_direct(self, path: str) -> BinaryIO:
        file = open(path, "rb")  # noqa: SIM115
        opened = ctypes.create_unicode_buffer(32768)
        _path_of(Handle(msvcrt.get_osfhandle(file.fileno())), opened, len(opened), 0)
        if not (self.is_direct(path) and os.path.samefile(opened.value, path)):
            file.close()
            raise OSError(f"{path} has moved")
        return file


FILES = _Files(descriptors=-1)


def protect(path: str, mode: int, uid: int, gid: int) -> None:
    """Only root's own folders get an access list. The rest have what their place gives them."""
    if uid or mode & 0o077:
        return
    _parse_access(_ONLY_ADMINISTRATORS, 1, byref(access := ctypes.c_void_p()), None)
    try:
        _set_access(path, _OWNER_AND_ACCESS, access)
    finally:
        _free(access)


def remove(paths: list[str]) -> None:
    """Read-only files go too, and a link is never followed."""
    for path in filter(os.path.lexists, paths):
        status = os.lstat(path)
        if not FILES.is_link(status):
            os.chmod(path, stat.S_IWRITE)
            if stat.S_ISDIR(status.st_mode):
                remove([entry.path for entry in os.scandir(path)])
                os.rmdir(path)
                continue
        os.unlink(path)


def flush() -> None:
    for letter in string.ascii_uppercase:
        if _drive_type(f"{letter}:\\") == _FIXED_DRIVE:
            with suppress(OSError), open(rf"\\.\{letter}:", "r+b", buffering=0) as volume:
                os.fsync(volume.fileno())
