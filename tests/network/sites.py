"""Servers on loopback that stand for a lab's mirror and for a site's own proxy."""

import json
import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PROXY_USER = "lab:p%40ss"
_PROXY_CREDENTIALS = "Basic bGFiOnBAc3M="


@contextmanager
def serving(handler, address="127.0.0.1", tls=None):
    """The server has a `port`, and a list `seen` for its handler to fill."""
    with ThreadingHTTPServer((address, 0), handler) as server:
        server.seen, server.port = [], server.server_address[1]
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.seen.append(self.path)


class Echo(BaseHTTPRequestHandler):
    """Answers with the request that it got."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.seen.append({"path": self.path, "headers": dict(self.headers), "body": body})
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.seen[-1]).encode())

    def do_POST(self):
        self.do_GET()


class SiteProxy(BaseHTTPRequestHandler):
    """Wants a password. Whatever host it is asked for, it connects only to loopback."""

    def do_CONNECT(self):
        self._carry(urlsplit(f"//{self.path}"), b"")

    def do_GET(self):
        url = urlsplit(self.path)
        self._carry(url, f"GET {url.path} HTTP/1.0\r\nHost: {url.netloc}\r\n\r\n".encode())

    def _carry(self, url, request):
        if self.headers["proxy-authorization"] != _PROXY_CREDENTIALS:
            self.send_error(407)
            return
        self.server.seen.append(f"{self.command} {url.netloc}")
        address = url.hostname if url.hostname.startswith("127.") else "127.0.0.1"
        with socket.create_connection((address, url.port)) as far, suppress(OSError):
            far.sendall(request)
            if not request:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            ends = {far: self.connection, self.connection: far}
            while far in ends:
                ready = select.select(list(ends), [], [])[0][0]
                if data := ready.recv(1 << 16):
                    ends[ready].sendall(data)
                else:
                    ends.pop(ready).shutdown(socket.SHUT_WR)

    def log_message(self, *_):
        pass
