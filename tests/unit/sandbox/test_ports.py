"""Ports that are chosen now and bound later."""

import socket

import pytest

from watchkeeper.sandbox.processes import LOOPBACK, free_ports


def test_a_free_port_stays_reserved_for_a_server():
    [port] = free_ports(1)
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind((LOOPBACK, port))
    with socket.create_server((LOOPBACK, port)) as server:
        assert server.getsockname() == (LOOPBACK, port)
