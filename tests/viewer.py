"""A VNC viewer, as small as will do."""

import socket
import struct
import time

from PIL import Image

RETURN = 0xFF0D
_SHIFT, _SHIFTED = 0xFFE1, '~!@#$%^&*()_+{}|:"<>?'


class Viewer:
    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(120)
        self._socket.connect(str(path))
        self._file = self._socket.makefile("rb")
        self._socket.sendall(self._file.read(12) + b"\1\1")
        self._file.read(2 + 4)
        *self.size, name = struct.unpack(">HH16xI", self._file.read(24))
        self._file.read(name)
        self._socket.sendall(struct.pack(">BxHii", 2, 2, 0, -223))  # raw pixels, of any size

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self._socket.close()

    def picture(self):
        self._socket.sendall(struct.pack(">BB4H", 3, 0, 0, 0, *self.size))
        whole = Image.new("RGB", self.size)
        for _ in range(struct.unpack(">xxH", self._file.read(4))[0]):
            x, y, *size, encoding = struct.unpack(">4Hi", self._file.read(12))
            if encoding:
                self.size = size
                return self.picture()
            pixels = self._file.read(4 * size[0] * size[1])
            whole.paste(Image.frombytes("RGB", size, pixels, "raw", "BGRX"), (x, y))
        return whole

    def type(self, text):
        for character in text:
            keys = [_SHIFT] * (character in _SHIFTED) + [
                RETURN if character == "\n" else ord(character)
            ]
            for is_down, order in ((1, keys), (0, keys[::-1])):
                for key in order:
                    self._socket.sendall(struct.pack(">BBxxI", 4, is_down, key))
            time.sleep(0.08)

    def click(self, x, y):
        for buttons in (0, 1, 0):
            self._socket.sendall(struct.pack(">BBHH", 5, buttons, x, y))
