"""What a visitor may ask for. The server checks these itself, whatever the page's controls allow."""

import base64
import ipaddress
import os
from contextvars import ContextVar
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from specviz import prompts, settings
from specviz.conversation import MAX_PROMPT_CHARACTERS
from specviz.errors import SettingError, SpecvizError
from specviz.host import files, machine
from specviz.record.comparison import MOST_DRAFTERS
from specviz.record.formats import MAX_SAVED_BYTES


@dataclass(frozen=True)
class Limits:
    any_model: bool
    prompt_characters: int
    new_tokens: int
    upload_bytes: int
    history_bytes: int  # for suffix decoding; tokenizing the history blocks other jobs
    drafters: int
    prompts: int
    compared_tokens: int  # new tokens per answer, in a comparison or a traffic measurement
    queue: int
    waiting_each: int
    waiting_from_one_network: int  # queued jobs per IP address, which a whole office or audience may share

    def check_sizes(self, characters: int, tokens: int, most_tokens: int) -> None:
        if characters > (most := self.prompt_characters):
            raise SpecvizError(f"The prompt is too long: {characters:,}, and this server allows {most:,} characters.")
        if tokens > most_tokens:
            complaint = f"is too high: {tokens:,}, and this server allows {most_tokens:,} new tokens."
            raise SettingError("max_new_tokens", complaint)


LOCAL = Limits(
    any_model=True,
    prompt_characters=MAX_PROMPT_CHARACTERS,
    new_tokens=settings.MAX_NEW_TOKENS,
    upload_bytes=MAX_SAVED_BYTES,
    history_bytes=MAX_SAVED_BYTES,
    drafters=MOST_DRAFTERS,
    prompts=prompts.MAX_PROMPTS,
    compared_tokens=settings.MAX_NEW_TOKENS,
    queue=64,
    waiting_each=64,
    waiting_from_one_network=64,
)
PUBLIC = Limits(
    any_model=False,
    prompt_characters=4000,
    new_tokens=512,
    upload_bytes=10 * files.MEGABYTE,
    history_bytes=files.MEGABYTE,
    drafters=4,
    prompts=12,
    compared_tokens=128,
    queue=24,
    waiting_each=1,
    waiting_from_one_network=6,
)
# Any of these headers, or an X-Forwarded-* one, means that the request came through a proxy.
PROXY_HEADERS = {"forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip"}

_forwarded = ContextVar("forwarded", default=False)


def for_host(host: str) -> Limits:
    declared = os.environ.get("SPECVIZ_PUBLIC", "").lower() not in ("", "0", "false")
    return LOCAL if _is_loopback(host) and not declared and not machine.on_space() else PUBLIC


def for_request(own: Limits) -> Limits:
    """`PUBLIC` if the current request came through a proxy, even to a loopback server, and otherwise `own`."""
    return PUBLIC if _forwarded.get() else own


def set_current_request(request: HTTPConnection) -> None:
    """Records for `for_request` whether this request was proxied. It applies to this task and any that it starts."""
    headers = request.headers
    announced = any(name in PROXY_HEADERS or name.startswith("x-forwarded-") for name in headers)
    # A proxy that adds no header can still be detected by a non-loopback Host or Origin, or by HTTP/1.0 (nginx).
    addresses = [f"//{headers.get('host', '')}", headers.get("origin", "//localhost")]
    elsewhere = not all(_is_loopback(_host_of(address)) for address in addresses)
    _forwarded.set(announced or elsewhere or request.scope.get("http_version") == "1.0")


def _host_of(address: str) -> str:
    try:
        return urlsplit(address).hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def uploaded(encoded: str, limits: Limits) -> bytes:
    """Decodes a file that was sent as base64 in the request, and checks its size. It is never written to disk."""
    try:
        data = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise SpecvizError("The upload is damaged.") from None
    files.check_size(len(data), limits.upload_bytes)
    return data
