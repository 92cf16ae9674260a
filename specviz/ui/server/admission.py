"""Decides whether a job may join the queue."""

import ipaddress
from collections.abc import Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request

from specviz.ui.server.limits import Limits

# Returns an error message if the arguments are invalid. Runs before the job is queued, so a bad request fails at once.
Validator = Callable[[list[Any]], str | None]

Caller = tuple[str | None, Request]  # Gradio's session hash, and the HTTP request


def check_room(caller: Caller, waiting: list[Caller], limits: Limits) -> None:
    visitor, network = _visitor(caller[0]), _network(caller[1])
    if visitor and sum(_visitor(session) == visitor for session, _ in waiting) >= limits.waiting_each:
        raise refusal(429, "You already have a job waiting, perhaps in another tab. Stop that one, or let it start.")
    if network and sum(_network(request) == network for _, request in waiting) >= limits.waiting_from_one_network:
        most = limits.waiting_from_one_network
        raise refusal(429, f"{most} jobs from your network are already waiting. Try again when one has started.")
    if len(waiting) >= limits.queue:
        raise refusal(503, "The server's queue is full. Try again shortly.")


def refusal(status: int, reason: str) -> HTTPException:
    detail: Any = {"reason": reason}
    return HTTPException(status, detail)


def _visitor(session: str | None) -> str:
    """The browser's id. The page gives each job its own session, named "<browser id>.<random>"."""
    return (session or "").partition(".")[0]


def _network(request: Request) -> object:
    """The caller's IPv4 address or IPv6 /64, or None if unknown. Unlike a session name, it is hard to change.

    Each proxy appends its caller to X-Forwarded-For, so the last public address is one that a visitor cannot forge.
    """
    hops = [*request.headers.get("x-forwarded-for", "").split(","), request.client.host if request.client else ""]
    addresses = [address for address in map(_address, hops) if address and not address.is_loopback]
    found = next((address for address in reversed(addresses) if address.is_global), None)
    if found is None and len(addresses) == 1:  # a direct caller on a private network
        found = addresses[0]
    return found and ipaddress.ip_network((found, 32 if found.version == 4 else 64), strict=False)


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
