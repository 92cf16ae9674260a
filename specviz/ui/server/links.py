"""The page's links to the manual and the source, and the route that renders the manual from its Markdown."""

import contextlib
import html
import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from specviz.ui import manual
from specviz.ui.browser import STATIC_ROUTE

ROOT = Path(__file__).parents[3]
FIRST_PAGE = "using.md"
# Matches only public code hosts, and captures only the repository name: a remote URL may hold a token or private host.
FORGE = re.compile(r"[@/](github\.com|gitlab\.com|codeberg\.org)[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")
SERVED_LINK = re.compile(r"https://|#|[\w-]+\.md")
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · specviz</title>
<link rel="stylesheet" href="../css/base.css"><link rel="stylesheet" href="../css/manual.css">
<script>addEventListener("DOMContentLoaded", () => matchMedia("(prefers-color-scheme: dark)").matches
&& document.body.classList.add("dark"))</script>
<body class="sv-offline"><main class="sv sv-manual"><nav>{pages}</nav>{text}</main></body></html>"""


def links() -> list[tuple[str, str]]:
    first = f"{STATIC_ROUTE}/manual/{FIRST_PAGE}" if FIRST_PAGE in _pages() else None
    return [(name, address) for name, address in (("Manual", first), ("Source", _source())) if address]


def _source() -> str | None:
    if space := os.environ.get("SPACE_ID"):
        return f"https://huggingface.co/spaces/{space}/tree/main"
    with contextlib.suppress(OSError):
        command = ["git", "config", "--file", str(ROOT / ".git" / "config"), "remote.origin.url"]
        if found := FORGE.search(subprocess.run(command, capture_output=True, text=True).stdout.strip()):
            return f"https://{found[1]}/{found[2]}"
    return None


def _pages() -> dict[str, str]:
    return {file.name: file.read_text(encoding="utf-8") for file in manual.pages()}


def _title(page: str) -> str:
    return html.escape(page.partition("\n")[0].lstrip("# "))


def _rendered(page: str) -> str:
    """Adds heading ids for anchor links. Drops images and links to other files, since only the pages are served."""
    markdown = MarkdownIt("js-default")
    markdown.add_render_rule("image", lambda *given: "")
    tokens = markdown.parse(page)
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", re.sub(r"[^\w -]", "", following.content.lower()).replace(" ", "-"))
        for child in token.children or ():
            if child.type == "link_open" and not SERVED_LINK.match(str(child.attrs["href"])):
                child.attrs = {}
    return markdown.renderer.render(tokens, markdown.options, {})


def _manual(request: Request) -> Response:
    pages = _pages()
    if (page := pages.get(request.path_params["name"])) is None:
        return Response("There is no such page in the manual. The README is with the source.", 404)
    listed = "".join(f'<a href="{name}">{_title(text)}</a>' for name, text in pages.items())
    return HTMLResponse(PAGE.format(title=_title(page), pages=listed, text=_rendered(page)))


ROUTE = Route(f"/{STATIC_ROUTE}/manual/{{name}}", _manual)
