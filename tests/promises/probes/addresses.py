"""Runs the script MODULE:FUNCTION on free loopback ports, and prints the fixed ports that it asked for."""

import pkgutil
import socket
import sys

real_bind = socket.socket.bind


def bind(listener, address):
    if listener.family in (socket.AF_INET, socket.AF_INET6):
        host, port = address[:2]
        if port:
            print(
                f"listens on {'all addresses' if host in ('', '0.0.0.0', '::') else host}:{port}", flush=True
            )
        if listener.family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        address = ("127.0.0.1" if listener.family == socket.AF_INET else "::ffff:127.0.0.1", 0)
    real_bind(listener, address)


socket.socket.bind = bind
pkgutil.resolve_name(sys.argv.pop(1))()
