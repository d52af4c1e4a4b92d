"""The API server's only way out: a CONNECT proxy on a Unix socket, which dials loopback and nothing else.

A Service's cluster IP, or a webhook's URL, may be a real host on the user's network. This file is run as a
script with only the standard library, so that it starts fast.
"""

import ipaddress
import socket
import socketserver
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Other names are not looked up, since a lookup would leave this machine too."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Tunnel(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        target = urlsplit(f"//{self.rfile.readline().split()[1].decode()}")
        while self.rfile.readline().strip():
            pass
        if not is_loopback(target.hostname or ""):
            self._answer("403 the sandbox dials only loopback")
            return
        try:
            far = socket.create_connection((target.hostname, target.port or 443))
        except OSError as error:
            self._answer(f"502 {error.strerror}")
            return
        with far:
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._answer("200 OK")
            back = threading.Thread(target=_copy, args=(far, self.connection))
            back.start()
            _copy(self.connection, far)
            back.join()

    def _answer(self, status: str) -> None:
        self.wfile.write(f"HTTP/1.1 {status}\r\n\r\n".encode())


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class _Server(socketserver.ThreadingUnixStreamServer):
    request_queue_size = socket.SOMAXCONN


if __name__ == "__main__":
    _Server(sys.argv[1], _Tunnel).serve_forever()
