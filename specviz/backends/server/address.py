"""Parses and validates server addresses. Only a server's name is ever shown or saved, never its API key."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from specviz.errors import SpecvizError

KEY_VARIABLE = "SPECVIZ_API_KEY"
MOST_SPECULATING = 4

_NAMED = re.compile(r"(\w[\w .+-]{0,39})=(.*)", re.DOTALL)
_ANY_ADDRESS = re.compile(r"((?<=://)[\w.-]+|\b(\d{1,3}\.){3}\d{1,3}\b|\[[\da-f]*:[\da-f:]+])(:\d+)?")
_API_PATH = re.compile(r"(/v1)?(/models|/completions|/chat/completions)?/*$")


@dataclass(frozen=True)
class Server:
    name: str
    root: str = field(repr=False)  # the base URL, without a trailing /v1
    key: str = field(default="", repr=False)
    # The page is public, so error text is logged and not shown: it may name hosts in ways that redaction misses.
    public: bool = False
    model: str | None = field(default=None, repr=False)  # which of the server's models to use

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.key):  # the HTTP library's own error would print the key
            raise SpecvizError(f"The key for {self.name} holds a space or a character that HTTP cannot carry.")

    @property
    def api_paths(self) -> list[str]:
        """Paths under `root` to try for the API, likeliest first. A root such as /v1beta/openai needs no /v1."""
        path = urlsplit(self.root).path
        return ["", "/v1"] if re.search(r"/v\d", path) else ["/v1", ""] if path else ["/v1"]

    def without_secrets(self, text: str) -> str:
        """Redacts the API key from text that the server sent, and the address too unless it is part of `name`."""
        text = text.replace(self.key, "[key]") if self.key else text
        address = urlsplit(self.root)
        if address.netloc in self.name:
            return text
        # Match whole words only, since a host is often named after the model that it serves.
        host = re.escape(address.hostname or address.netloc)
        return re.sub(rf"(?<![\w.-]){host}(?![\w-]|\.\w)]?(:\d+)?", "[address]", text, flags=re.IGNORECASE)

    def without_addresses(self, error: str) -> str:
        """Also redacts other hosts, which a gateway may name. Use only on errors: a version can look like an IP."""
        error = self.without_secrets(error)
        return error if urlsplit(self.root).netloc in self.name else _ANY_ADDRESS.sub("[address]", error)


def owned(text: str, unnamed: str | None = None) -> Server:
    """Parses `[NAME=]URL` from a flag or environment variable. Only these servers get the environment's API key."""
    server = typed(text, unnamed=unnamed)
    own_variable = f"{KEY_VARIABLE}_{re.sub(r'[^A-Z0-9]', '_', server.name.upper())}"
    return replace(server, key=os.environ.get(own_variable, os.environ.get(KEY_VARIABLE, "")).strip())


def typed(text: str, key: str = "", unnamed: str | None = None) -> Server:
    """Parses `[NAME=]URL`. The name defaults to `unnamed`, and then to the address."""
    named = _NAMED.fullmatch(text.strip())
    name, root = (named[1].strip(), _root(named[2])) if named else (unnamed, _root(text))
    return Server(name or root, root, key.strip())


def _root(url: str) -> str:
    """Normalises the URL. The errors do not repeat it, since it may contain a secret."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not re.fullmatch(r"[!-~]{1,300}", url):
        raise SpecvizError("That is not a server's address. Give one such as http://127.0.0.1:8080.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise SpecvizError(
            "A server's address may hold no password, query or fragment. Give its key as SPECVIZ_API_KEY or, on the "
            "page, under More settings."
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{_API_PATH.sub('', parts.path)}"


def serving(servers: Sequence[Server], models: Sequence[str]) -> list[Server]:
    """Pairs servers with models. A single model applies to every server, and a single server to every model."""
    if not models or not servers:
        return list(servers)
    count = max(len(servers), len(models))
    if {len(servers), len(models)} - {1, count}:
        raise SpecvizError(f"Name one speculating model for all {len(servers)} servers, or one for each.")
    return [replace(servers[at % len(servers)], model=models[at % len(models)]) for at in range(count)]


def distinct_servers(servers: Sequence[Server]) -> list[Server]:
    """Checks that the servers (plain first) are distinct, after appending the model to any name that is shared."""
    if not 1 <= len(servers) <= 1 + MOST_SPECULATING:
        raise SpecvizError(f"Name one plain server, and up to {MOST_SPECULATING} that speculate.")
    names = [server.name for server in servers]
    named = [
        replace(server, name=f"{server.name} ({last_part(server.model)[:80]})")
        if server.model and names.count(server.name) > 1
        else server
        for server in servers
    ]
    for index, server in enumerate(named):
        if any((server.root, server.model) == (o.root, o.model) or server.name == o.name for o in named[:index]):
            raise SpecvizError(
                f"{server.name} is named twice. Engines fix speculation at start-up, so give each side its own address "
                "or its own model, or measure one server at a time."
            )
    return named


def last_part(path: str) -> str:
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1].removesuffix(".gguf")
