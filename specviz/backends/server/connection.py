"""HTTP to one server: no retry, no redirect, no proxy, and no credentials but its own key."""

import asyncio
import errno
import json
import logging
import math
import os
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import httpx2
import openai

from specviz.backends.server.address import Server
from specviz.backends.server.reply import PromptError, inside, words
from specviz.errors import SpecvizError, first_line, quoted

TIMEOUT_SECONDS = 60
CONNECT_SECONDS = 10
# The only headers sent. The openai client adds others from OPENAI_* variables, which are meant for another service.
HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
# Phrases that mean "prompt too long". vLLM and SGLang have no error code for it.
TOO_LONG = ("context length", "context size", "context_length", "maximum model length", "max_model_len")


REFUSED = (errno.ECONNREFUSED, 10061, 1225)  # the last two are Windows' codes
OPTIONAL_SHARE = 1 / 6  # of the timeout, for optional routes such as /metrics


class Stalled(SpecvizError):
    pass


class NotFound(SpecvizError):
    pass


class _Chunks(openai.AsyncStream[object]):
    """Yields chunks as plain JSON, since building the client's typed chunks would dominate the client's CPU time."""

    async def _iter_events(self) -> AsyncIterator[Any]:
        """Skips empty events. After any event with an id, the client would parse keep-alives as JSON, and fail."""
        async for event in super()._iter_events():
            if event.data.strip():
                yield event


class Connection:
    def __init__(self, server: Server) -> None:
        self.server, self._timeout = server, _timeout()
        self._trust = httpx2.create_ssl_context()
        self._last_data_at = 0.0

    @property
    def silent(self) -> bool:
        """Whether no stream on this server has delivered new data for about the whole timeout."""
        return time.monotonic() - self._last_data_at > 0.98 * self._timeout

    async def fetch(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """The response as parsed JSON, or as text if it is not JSON."""
        async with self._guarded(), self._client() as client:
            if body is None:
                return await client.get(path, cast_to=object)
            return await client.post(path, body=body, cast_to=object)

    async def peek(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Like `fetch`, but returns None on failure. For routes that may be disabled, or hidden by a gateway."""
        try:
            return await asyncio.wait_for(self.fetch(path, body), OPTIONAL_SHARE * self._timeout)
        except (SpecvizError, TimeoutError):
            return None

    async def stream(self, path: str, body: dict[str, Any], receive: Callable[[dict[str, Any]], bool]) -> None:
        """Passes each chunk to `receive`, which returns whether it had new output. Only that resets the timeout."""
        async with self._guarded() as deadline, self._client() as client:
            chunks = await client.post(path, body=body, cast_to=object, stream=True, stream_cls=_Chunks)
            async with chunks:
                if "text/event-stream" not in chunks.response.headers.get("content-type", ""):
                    raise self._malformed()
                now = asyncio.get_running_loop().time
                moved = 0.0
                async for chunk in chunks:
                    if not isinstance(chunk, dict):
                        raise self._malformed()
                    # Rescheduling the timeout on every token would slow a client with hundreds of streams.
                    if receive(chunk) and now() - moved > self._timeout / 100:
                        deadline.reschedule((moved := now()) + self._timeout)
                        self._last_data_at = time.monotonic()

    def _client(self) -> openai.AsyncOpenAI:
        """A new client per request. A pooled connection may have been closed by the server, and nothing is retried."""
        return openai.AsyncOpenAI(
            base_url=self.server.root,
            api_key="set by _sign",
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=min(CONNECT_SECONDS, self._timeout)),
            # With the default transport, 5,000 chunks a second fill a core.
            http_client=openai.DefaultAioHttpClient(
                verify=self._trust, follow_redirects=False, trust_env=False, event_hooks={"request": [self._sign]}
            ),
        )

    async def _sign(self, request: httpx2.Request) -> None:
        for name in set(request.headers) - HEADERS:
            del request.headers[name]
        if self.server.key:
            request.headers["authorization"] = f"Bearer {self.server.key}"

    @asynccontextmanager
    async def _guarded(self) -> AsyncIterator[asyncio.Timeout]:
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                yield deadline
        except TimeoutError:
            raise Stalled(
                f"{self.server.name} stalled: nothing came for {self._timeout:g} s. If it is only slow, raise "
                "SPECVIZ_SERVER_TIMEOUT."
            ) from None
        except (json.JSONDecodeError, UnicodeError, RecursionError):
            raise self._malformed() from None
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            raise SpecvizError(_why_no_reply(self.server.name, error)) from None
        except openai.APIError as error:
            raise self._refusal(error) from None

    def _malformed(self) -> SpecvizError:
        fault = "sent a malformed reply: it is not the JSON stream of an OpenAI-compatible API"
        return SpecvizError(f"{self.server.name} {fault}.")

    def _refusal(self, error: openai.APIError) -> SpecvizError:
        """Explains an API error. An error sent mid-stream has no HTTP status, so the code in its body is used."""
        name, status = self.server.name, getattr(error, "status_code", None) or inside(error.body, "code")
        status = status if isinstance(status, int) else 500
        said = _reason(error.body)
        too_long = status == 413 or any(sign in said.lower() for sign in TOO_LONG)
        said = first_line(Exception(self.server.without_addresses(said).strip() or "no reason given"))
        said = said.encode(errors="replace").decode()
        if self.server.public:
            logging.getLogger("specviz").warning("%s answered HTTP %s: %r", name, status, said)
            said = "its reason is in the log of this page's owner"
        if 300 <= status < 400:
            fault = f"redirects elsewhere (HTTP {status}), and specviz follows no redirect. Give the final address."
        elif status in (401, 403) and self.server.key:
            fault = f"refused the API key (HTTP {status})."
        elif status in (401, 403):
            fault = (
                f"wants an API key (HTTP {status}). Set SPECVIZ_API_KEY or, for an address typed on the page, give it "
                "under More settings."
            )
        elif status == 404:
            return NotFound(
                f"{name} has no such route or model (HTTP 404: {said}). "
                "Is that the address of its OpenAI-compatible API?"
            )
        elif status == 429:
            fault = "is refusing requests as too many (HTTP 429). Use fewer users, or raise its rate limit."
        elif too_long:
            return PromptError(f"The prompt is too long for {name}: {said}")
        elif status == 503:
            fault = f"is still loading its model, or is otherwise not ready (HTTP 503: {said}). Try again shortly."
        else:
            fault = f"failed (HTTP {status}): {said}"
        return SpecvizError(f"{name} {fault}")


def _reason(body: Any) -> str:
    """The message in an error body, which may be a string, an object or a list. A proxy's HTML page is ignored."""
    places = [(), ("message",), ("detail",), ("error",), (0, "error", "message"), ("detail", 0, "msg")]
    said = next(filter(None, (words(inside(body, *place)) for place in places)), "")
    return "" if re.match(r"\s*<(!doctype|html)", said, re.IGNORECASE) else said


def broke(name: str) -> str:
    return f"The connection to {name} broke before the answer was finished."


def _why_no_reply(name: str, error: BaseException | None) -> str:
    """Diagnoses from the underlying aiohttp error, since the transport reports even a disconnect as a connect error."""
    while error and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__ or error.__context__
    if isinstance(error, aiohttp.ClientSSLError):
        return f"No secure connection to {name}: its certificate is not trusted, or it speaks only http."
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else OSError()
    if cause.errno in (errno.EMFILE, errno.ENFILE):
        return f"No connection to {name} could be opened: this machine allows no more open files. Raise ulimit -n."
    if isinstance(cause, ConnectionRefusedError) or cause.errno in REFUSED or getattr(cause, "winerror", 0) in REFUSED:
        return f"{name} refused the connection. Is it running, and is that its port?"
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return f"Cannot reach {name}: its host is unknown, or does not answer."
    return broke(name)


def _timeout() -> float:
    text = os.environ.get("SPECVIZ_SERVER_TIMEOUT", "").strip()
    try:
        seconds = float(text or TIMEOUT_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise SpecvizError(f"SPECVIZ_SERVER_TIMEOUT must be a number of seconds above 0, not {quoted(text)}.")
    return seconds
