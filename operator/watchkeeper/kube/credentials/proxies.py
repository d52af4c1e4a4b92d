"""Which proxy leads to a server, by the rules of Go's net/http, which kubectl uses."""

import ipaddress
import re
from collections.abc import Mapping

from yarl import URL

from watchkeeper.support.errors import UserError

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:]*)")


def proxy_from_environment(server: URL, environment: Mapping[str, str]) -> str | None:
    name, proxy = _variable(f"{server.scheme}_proxy", environment)
    host = (server.raw_host or "").lower()
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    entries = _variable("no_proxy", environment)[1].lower().split(",")
    if any(_matches(entry.strip(), host, address, str(server.port)) for entry in entries):
        return None
    return checked_proxy(proxy if "://" in proxy else f"http://{proxy}", name)


def checked_proxy(proxy: str, setting: str) -> str:
    """Errors leave the URL out, because it may hold a password."""
    try:
        url = URL(proxy)
    except ValueError:
        url = URL()
    if not url.scheme or not url.host:
        raise UserError(f"{setting} is not a URL; write it as http://HOST:PORT")
    if url.scheme not in ("http", "https"):
        raise UserError(f"{setting} names a {url.scheme} proxy, and only http and https ones are supported")
    return proxy


def _variable(name: str, environment: Mapping[str, str]) -> tuple[str, str]:
    """Upper case wins, unless it is empty."""
    spelling = name.upper() if environment.get(name.upper()) else name
    return spelling, environment.get(spelling, "")


def _matches(entry: str, host: str, address: _Address | None, port: str) -> bool:
    if entry == "*":
        return True
    if re.fullmatch(r".+/\d+", entry):
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    if parts := _HOST_AND_PORT.fullmatch(entry):
        if parts[3] not in ("", port):
            return False
        entry = parts[1] or parts[2] or ""
    if address or not entry:
        return address is not None and address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return f".{host}".endswith(f".{entry}")


def _address(host: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
