"""The proxy that the environment names for outgoing requests."""

import os
from urllib.request import getproxies_environment

from specviz.errors import SpecvizError

LOOPBACK = ("localhost", "127.0.0.1", "::1")
SCHEMES = ("http", "https", "socks5", "socks5h")  # httpx rejects any other proxy scheme, even for direct requests


def bypass_for(host: str) -> None:
    """Adds loopback and `host` to `no_proxy`. Requests to other hosts still use the proxy."""
    proxies = getproxies_environment()
    direct = proxies.pop("no", "")
    if not proxies or direct.strip() == "*":
        return
    for name in proxies.keys() & {"http", "https", "all"}:
        scheme, found, _ = proxies[name].partition("://")
        if found and scheme.lower() not in SCHEMES:
            raise SpecvizError(f"{name}_proxy begins with {scheme}://, and must begin with http:// or socks5://.")
    hosts = dict.fromkeys(filter(None, [*direct.split(","), *LOOPBACK, host.strip("[]")]))
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)
