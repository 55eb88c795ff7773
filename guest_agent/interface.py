"""`eth0`, for a machine that stands in for a container. No device is behind it, only the channel.

Packets for the episode's other machines go to the host as they are. Each look-up of a name, and
each TCP connection to any other address, is a stream that starts with a line of JSON.
"""

import fcntl
import json
import os
import socket
import struct
from contextlib import suppress

from guest_agent import diversion, groups, kernel, names, owners, sockets, streams, wire
from guest_agent.link import Link
from guest_agent.streams import Stream
from guest_agent.wire import Kind

_NAME = b"eth0"
_MTU = 65000
_TUNSETIFF, _BARE_PACKETS = 0x400454CA, 0x1001
_SIOCSIFADDR, _SIOCSIFNETMASK, _SIOCSIFMTU = 0x8916, 0x891C, 0x8922


class Interface:
    """It outlives each phase's stream: in between, packets and connections wait."""

    made: "Interface | None" = None

    def __init__(self, address: str) -> None:
        self.directory = names.Directory()
        self.tunnel = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        fcntl.ioctl(self.tunnel, _TUNSETIFF, struct.pack("16sH22x", _NAME, _BARE_PACKETS))
        with open("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "wb") as setting:
            setting.write(b"1")
        for request, value in ((_SIOCSIFADDR, address), (_SIOCSIFNETMASK, "255.255.255.0")):
            kernel.configure(_NAME, request, kernel.socket_address(value))
        kernel.configure(_NAME, _SIOCSIFMTU, struct.pack("i", _MTU))
        kernel.bring_up(_NAME)
        self.listener = sockets.make_listener(0)
        self.listener.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        diversion.divert(self.listener, address)

    def deliver(self, packet: bytes) -> None:
        with suppress(OSError):  # as any network may
            os.write(self.tunnel, packet)


class Cable(sockets.Listener):
    def __init__(self, link: Link, number: int, interface: Interface) -> None:
        super().__init__(link, number, interface.listener.dup())
        self._interface = interface
        self._arriving = wire.Packets()
        link.watch(interface.tunnel, self._depart)

    def handle(self, kind: Kind, payload: bytes) -> None:
        if kind is not Kind.STDIN:
            super().handle(kind, payload)
            return
        for packet in self._arriving.feed(payload):
            self._interface.deliver(packet)
        self.link.send(Kind.CREDIT, self.number, len(payload).to_bytes(4))

    def stop_listening(self) -> None:
        self.link.unwatch(self._interface.tunnel)

    def greet(self, connection: Stream, accepted: socket.socket) -> None:
        with suppress(OSError):
            address, port = accepted.getsockname()
            mine = accepted.getpeername()[1]
            _introduce(
                connection,
                self._interface.directory.host_at(address),
                port,
                socket.IPPROTO_TCP,
                mine,
            )

    def _depart(self) -> None:
        packet = os.read(self._interface.tunnel, streams.READ_SIZE)
        if socket.inet_ntoa(packet[16:20].rjust(4)) != wire.RESOLVER:
            if self.credit > 0 and packet[0] >> 4 == 4:
                self.credit -= len(packet)
                self.link.send(Kind.STDOUT, self.number, packet)
        elif asked := names.Packet.parse(packet):
            if not asked.query.wants_address:
                self._interface.deliver(asked.answer(None))
            elif len(streams.OPEN) < wire.MAX_STREAMS:
                self.offer(question := Question(self.link, asked, self._interface))
                _introduce(question, asked.query.name, None, socket.IPPROTO_UDP, asked.port)


class Question(Stream):
    """The host sends a byte if the name is one that the machine can reach."""

    def __init__(self, link: Link, asked: names.Packet, interface: Interface) -> None:
        super().__init__(link, next(sockets.NUMBERS), {}, None)
        self._asked = asked
        self._interface = interface

    def handle(self, kind: Kind, payload: bytes) -> None:
        if kind is not Kind.KILL:
            directory, name = self._interface.directory, self._asked.query.name
            address = directory.address_for(name) if kind is Kind.STDIN else None
            self._interface.deliver(self._asked.answer(address))
        self.end({"code": 0})


def _introduce(stream: Stream, host: str, port: int | None, protocol: int, own_port: int) -> None:
    is_graders = groups.are_graders(lambda: owners.groups_at(protocol, own_port))
    line = json.dumps({"host": host, "port": port, "is_graders": is_graders}).encode()
    stream.link.send(Kind.STDOUT, stream.number, line + b"\n")


def plug(link: Link, number: int, address: str, is_open: bool) -> None:
    """Unless it `is_open`, there is no route to anywhere but the episode's machines."""
    Interface.made = Interface.made or Interface(address)
    kernel.route_all_to_loopback(is_open)
    Cable(link, number, Interface.made)
    link.send(Kind.READY, number)
