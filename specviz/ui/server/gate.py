"""Middleware that refuses oversized requests and unused Gradio routes, before they use memory or disk."""

from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specviz.ui.server import limits

# The page uses none of these Gradio routes, and each would let a visitor store data on the server.
CLOSED = ("/upload", "/deep_link", "/process_recording", "/component_server")


class Gate:
    def __init__(self, app: ASGIApp, upload_bytes: Callable[[], int]) -> None:
        self._app, self._upload_bytes = app, upload_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limits.set_current_request(HTTPConnection(scope))
        limit = self._upload_bytes() * 4 // 3 + 100_000  # files come as base64
        declared = dict(scope["headers"]).get(b"content-length", b"0")
        if scope["path"].rstrip("/").endswith(CLOSED):
            return await JSONResponse({"detail": "This server stores no files."}, 403)(scope, receive, send)
        if declared.isdigit() and int(declared) > limit:
            return await JSONResponse({"detail": "The request is too large."}, 413)(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, "The request is too large.")
            return message

        await self._app(scope, counted, send)
