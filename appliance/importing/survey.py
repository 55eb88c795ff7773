"""The last steps of an installation, once its guest agent answers: learn what the image has."""

from appliance.errors import AleError
from appliance.imaging.export import FIND_SITE
from appliance.imaging.image import Config, Python
from appliance.network.egress import PROXY_PORT
from appliance.taskspec.model import DEFAULT_ACCOUNT
from appliance.taskspec.systems import WINDOWS, WINDOWS_PYTHON
from appliance.vm.guest import Command, Guest
from guest_agent.wire import LOOPBACK

_INTERNET = r'"HKCU\Software\Microsoft\Windows\CurrentVersion\Internet Settings"'
_USE_THE_PROXY = " && ".join(
    f"reg add {_INTERNET} /f /v {value}"
    for value in (
        f"ProxyServer /d {LOOPBACK}:{PROXY_PORT}",
        'ProxyOverride /d "<local>;127.*"',
        "ProxyEnable /t REG_DWORD /d 1",
    )
)
"""Windows' own programs read no variable for that. It is set when a machine starts, not stored."""
_TYPE_BY_NUMBER = r'reg add "HKCU\Control Panel\Input Method" /f /v EnableHexNumpad /d 1'


async def finish(guest: Guest, config: Config, has_desktop: bool) -> Config:
    if guest.system is WINDOWS:
        return config.model_copy(update=await _of_windows(guest))
    said = bytearray()
    find = Command(["python3", "-I", "-c", FIND_SITE], guest.channel.patience)
    ending = await guest.run(find, lambda _, data: said.extend(data[:1000]))
    found = [] if ending.code else said.decode(errors="replace").splitlines()
    return Config(
        env={"LANG": "C.UTF-8"} | ({"DISPLAY": ":0"} if has_desktop else {}),
        python=Python(program=found[0], site_packages=found[1]) if len(found) == 2 else None,
        display=config.display,
        desktop=() if has_desktop else None,
    )


async def _of_windows(guest: Guest) -> dict[str, object]:
    if not await guest.account(DEFAULT_ACCOUNT):
        raise AleError(f"Windows must sign in by itself, as an account named {DEFAULT_ACCOUNT}")
    setting = WINDOWS.command_line(_TYPE_BY_NUMBER)
    await guest.run(Command(setting, guest.channel.patience, DEFAULT_ACCOUNT))
    program = WINDOWS.native(f"{WINDOWS_PYTHON}/python.exe")
    return {
        "python": Python(program=program, site_packages=WINDOWS_PYTHON),
        "desktop": tuple(WINDOWS.command_line(_USE_THE_PROXY)),
    }
