"""Install the guest agent on Windows. `install.bat` has unpacked the Python that runs this."""

import ctypes
import os
import shutil
import string
import subprocess
import sys
import winreg
from glob import glob

assert sys.platform == "win32"

_SERVICE = "ale-agent"
_PRIVATE = r"C:\ProgramData\ALE"
_CONTROL = r"SYSTEM\CurrentControlSet\Control"
_POLICIES = r"SOFTWARE\Policies\Microsoft"
_SETTINGS = [
    # A disk that was shut down with Fast Startup holds a hibernated kernel.
    (rf"{_CONTROL}\Session Manager\Power", "HiberbootEnabled", 0),
    (rf"{_CONTROL}\TimeZoneInformation", "RealTimeIsUniversal", 1),
    (rf"{_CONTROL}\FileSystem", "LongPathsEnabled", 1),
    (rf"{_POLICIES}\Windows\Personalization", "NoLockScreen", 1),
    (rf"{_POLICIES}\Windows\WindowsUpdate\AU", "NoAutoUpdate", 1),
    # The screen never goes dark, and the machine never sleeps.
    (rf"{_POLICIES}\Power\PowerSettings\3C0BC021-C8A8-4E07-A973-6B14CBCB2B7E", "ACSettingIndex", 0),
    (rf"{_POLICIES}\Power\PowerSettings\29F6C1DB-86DA-48C5-9FDB-F2B67B1F44DA", "ACSettingIndex", 0),
]


def install_drivers() -> None:
    """That of the channel, from virtio-win's disc if it is in a drive."""
    for letter in string.ascii_uppercase:
        for driver in glob(rf"{letter}:\vioserial\w10\amd64\*.inf"):
            subprocess.run(["pnputil.exe", "/add-driver", driver, "/install"], check=False)


def configure() -> None:
    for key, name, value in _SETTINGS:
        with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
            winreg.SetValueEx(opened, name, 0, winreg.REG_DWORD, value)
    # ALE-V1 tasks keep their data on E:, which is a folder of C: unless the image has such a disk.
    if ctypes.windll.kernel32.GetDriveTypeW("E:\\") != 3:
        os.makedirs(r"C:\E", exist_ok=True)
        key = rf"{_CONTROL}\Session Manager\DOS Devices"
        with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
            winreg.SetValueEx(opened, "E:", 0, winreg.REG_SZ, r"\??\C:\E")


def install_service(*port: str) -> None:
    os.makedirs(_PRIVATE, exist_ok=True)
    only = ["*S-1-5-18:(OI)(CI)F", "*S-1-5-32-544:(OI)(CI)F"]  # SYSTEM and Administrators
    subprocess.run(["icacls.exe", _PRIVATE, "/inheritance:r", "/grant:r", *only], check=True)
    loader = os.path.join(os.path.dirname(sys.executable), "loader.py")
    shutil.copyfile(os.path.join(os.path.dirname(__file__), "loader.py"), loader)
    command = subprocess.list2cmdline([sys.executable, "-X", "utf8", "-I", "-B", loader, *port])
    subprocess.run(["sc.exe", "delete", _SERVICE], check=False, capture_output=True)
    subprocess.run(
        ["sc.exe", "create", _SERVICE, "binPath=", command, "start=", "auto"], check=True
    )
    subprocess.run(["sc.exe", "start", _SERVICE], check=True)


if __name__ == "__main__":
    ctypes.windll.kernel32.SetErrorMode(1)  # an empty drive must not ask for a disc
    install_drivers()
    configure()
    install_service(*sys.argv[1:])
    print("The guest agent is installed. This machine is about to shut down.")
