"""Gradio's sign-in page, for a server that has one password and no user names."""

import secrets
from typing import Any

from starlette.routing import Route

from specviz.ui.browser import STATIC_ROUTE
from specviz.ui.server.gradio_internals import log_in

# Gradio's sign-in page takes no `head` and runs no <script> tag, so <link> tags in the message load our CSS and script.
MESSAGE = (
    f'<link rel="stylesheet" href="{STATIC_ROUTE}/css/base.css">'
    f'<link rel="stylesheet" href="{STATIC_ROUTE}/css/sign_in.css" '
    f"""onload="import(new window.URL('{STATIC_ROUTE}/js/page/sign_in.js', document.baseURI))">"""
    "<title>Sign in to specviz</title>"
    '<span id="sv-sign-in"><b>Sign in to specviz</b> Give this server’s password. The name may be blank.</span>'
)


def options(password: str) -> dict[str, Any]:
    """Keyword arguments for `launch`."""
    return {
        "auth": lambda name, given: secrets.compare_digest(given.encode(), password.encode()),
        "auth_message": MESSAGE,
    }


ROUTE = Route("/login", log_in, methods=["POST"])
