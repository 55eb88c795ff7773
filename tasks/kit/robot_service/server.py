"""The service over HTTP. One thread does everything, as a GL context is only its own thread's."""

import json
import traceback
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer

import rcb1

from robot_service import requests
from robot_service.monitor import Monitor
from robot_service.requests import RefusalError
from robot_service.service import Service
from robot_service.simulator import Simulator
from robot_service.trial import Terms, Trial

READY = "ready"
"""In the journal's folder once the service first listens. It holds the port."""

_MOST_BODY_BYTES = 64 << 20
_IDLE_SEC = 0.3


class _Server(TCPServer):
    allow_reuse_address, timeout, request_queue_size = True, _IDLE_SEC, 64
    service: Service

    def handle_timeout(self) -> None:
        self.service.monitor.catch_up()


class _Handler(BaseHTTPRequestHandler):
    timeout, wbufsize, disable_nagle_algorithm = 120, 1 << 16, True
    server: _Server

    def do_GET(self) -> None:
        service = self.server.service
        call = {"/spec": service.spec, "/status": service.status}.get(self.path)
        self._answer("application/json", call and (lambda: json.dumps(call()).encode()))

    def do_POST(self) -> None:
        service = self.server.service
        calls = {"/observe": service.observe, "/submit": service.submit}
        call = (calls | ({"/reset": service.reset} if service.trial.terms.resets else {})).get(
            self.path
        )
        size = self.headers.get("Content-Length", "0")
        if not (size.isdecimal() and len(size) < 20 and int(size) <= _MOST_BODY_BYTES):
            self._refuse(RefusalError(413 if size.isdecimal() else 400, "a body may have 64 MiB"))
            return
        body = self.rfile.read(int(size))
        self._answer(rcb1.MEDIA_TYPE, call and (lambda: call(requests.parse(body))))

    def log_message(self, *_: object) -> None:
        """The journal is the log."""

    def _answer(self, media_type: str, make: Callable[[], bytes] | None) -> None:
        try:
            if not make:
                raise RefusalError(404, f"there is no {self.command} {self.path[:100]}")
            body = make()
        except RefusalError as refusal:
            self._refuse(refusal)
        except Exception as error:  # noqa: BLE001 (whatever a simulator raises ends the episode)
            self.server.service.trial.fail(traceback.format_exc())
            self._refuse(RefusalError(500, "the simulator failed", detail=type(error).__name__))
        else:
            self._send(200, media_type, body)

    def _refuse(self, refusal: RefusalError) -> None:
        self._send(refusal.status, "application/json", json.dumps(refusal.body).encode())

    def _send(self, status: int, media_type: str, body: bytes) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve(simulator: Simulator, terms: Terms, folder: Path, port: int, *, is_shown: bool) -> None:
    """For ever. Started again on the same `folder`, it resumes the trial."""
    service = Service(Trial(simulator, terms, folder), Monitor(simulator, is_shown=is_shown))
    for (
        camera
    ) in simulator.cameras:  # the first picture is slow, and must not be on the agent's time
        service.monitor.look(camera)
    with _Server(("127.0.0.1", port), _Handler) as server:
        server.service = service
        (folder / READY).write_text(str(server.server_address[1]))
        while True:
            server.handle_request()
