"""All that an imported image keeps of the guest agent, so that no upgrade of the host outdates it.

It opens the channel and says its greeting. The host answers with the length of a zip file, in four
bytes, and then that file, from which `guest_agent.resident.server.serve` is run.
"""

import os
import sys
import time
from glob import glob

GREETING = b"ALE loader 1\n"
PORT = "org.ale.agent"
SERVICE = "ale-agent"

_BLOCK = 256 << 10
_RETRY_SEC = 0.2

if sys.platform == "win32":
    import _winapi
    import ctypes
    import threading

    CODE = r"C:\ProgramData\ALE\agent.zip"
    _OWN_PROCESS, _RUNNING = 0x10, 4

    class Port:
        """Overlapped, or a read that waits would hold up every write."""

        def __init__(self) -> None:
            path = sys.argv[1] if sys.argv[1:] else rf"\\.\Global\{PORT}"
            both, how = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, _winapi.FILE_FLAG_OVERLAPPED
            self._handle = _winapi.CreateFile(path, both, 0, 0, _winapi.OPEN_EXISTING, how, 0)

        def read(self) -> bytes:
            reading, _ = _winapi.ReadFile(self._handle, _BLOCK, overlapped=True)
            reading.GetOverlappedResult(True)
            return reading.getbuffer() or b""

        def write(self, data: bytes) -> None:
            while data:
                writing, _ = _winapi.WriteFile(self._handle, data[:32768], overlapped=True)
                data = data[writing.GetOverlappedResult(True)[0] :]

    def main() -> None:
        """A service must report to its manager, which ends it when Windows shuts down."""
        services = ctypes.WinDLL("advapi32")
        services.RegisterServiceCtrlHandlerW.restype = ctypes.c_void_p
        ignore = ctypes.WINFUNCTYPE(None, ctypes.c_ulong)(lambda request: None)

        def start(*_: object) -> None:
            handle = ctypes.c_void_p(services.RegisterServiceCtrlHandlerW(SERVICE, ignore))
            services.SetServiceStatus(handle, (ctypes.c_ulong * 7)(_OWN_PROCESS, _RUNNING))
            threading.Thread(target=load).start()

        name = ctypes.create_unicode_buffer(SERVICE)
        entry = ctypes.WINFUNCTYPE(None, ctypes.c_ulong, ctypes.c_void_p)(start)
        table = (ctypes.c_void_p * 4)(ctypes.addressof(name), ctypes.cast(entry, ctypes.c_void_p))
        services.StartServiceCtrlDispatcherW(table)

else:
    CODE = "/run/ale-agent.zip"

    class Port:
        def __init__(self) -> None:
            for path in glob("/sys/class/virtio-ports/*/name"):
                with open(path, "rb") as name:
                    if name.read().strip() == PORT.encode():
                        self._port = os.open(f"/dev/{path.split('/')[-2]}", os.O_RDWR)
                        return
            raise FileNotFoundError(PORT)

        def read(self) -> bytes:
            while not (data := os.read(self._port, _BLOCK)):
                time.sleep(0.01)  # the port reads as ended until the host connects
            return data

        def write(self, data: bytes) -> None:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(self._port, rest) :]

    def main() -> None:
        load()


def _open_port() -> Port:
    """Its driver may load after this service starts."""
    while True:
        try:
            return Port()
        except OSError:
            time.sleep(_RETRY_SEC)


def load() -> None:
    port, answer = _open_port(), b""
    port.write(GREETING)
    while len(answer) < 4 + int.from_bytes(answer[:4]):
        answer += port.read()
    with open(CODE, "wb") as file:
        file.write(answer[4:])
    sys.path.insert(0, CODE)
    from guest_agent.resident.server import serve

    port.write(GREETING)  # the host sends no frame before this, so none was taken for the file
    serve(port)


if __name__ == "__main__":
    main()
