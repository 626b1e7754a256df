"""Allowed hosts, origin checks, absolute URLs and the client's IP address."""

import socket

from django.conf import settings
from django.http import HttpRequest

WILDCARD_ADDRESSES = ("0.0.0.0", "::")


def _format_url_host(address: str) -> str:
    return f"[{address.partition('%')[0]}]" if ":" in address else address


def allow_host(host: str, port: int) -> str:
    """Add the names of bind address `host` to ALLOWED_HOSTS, and return the server's URL."""
    if host in WILDCARD_ADDRESSES:
        settings.ALLOWED_HOSTS.extend([_format_url_host(host), *_list_local_hosts()])
        host = "localhost"
    else:
        settings.ALLOWED_HOSTS.append(_format_url_host(host))
    return settings.PUBLIC_URL or f"http://{_format_url_host(host)}:{port}"


def _list_local_hosts() -> list[str]:
    import psutil

    hostname = socket.gethostname()
    addresses = [
        _format_url_host(entry.address)
        for interface in psutil.net_if_addrs().values()
        for entry in interface
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    ]
    return [hostname, f"{hostname}.local", *addresses]


def is_same_origin(origin: str, host: str) -> bool:
    """Return whether `origin` is PUBLIC_URL, or matches the Host header including its port."""
    return origin == settings.PUBLIC_URL or origin in (f"http://{host}", f"https://{host}")


def build_absolute_url(request: HttpRequest, path: str) -> str:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def get_client_ip(request: HttpRequest) -> str:
    forwarded = request.headers.get("X-Forwarded-For") if settings.BEHIND_PROXY else None
    # The proxy appends the last entry. Earlier entries are client-controlled.
    return forwarded.rpartition(",")[2].strip() if forwarded else str(request.META["REMOTE_ADDR"])
