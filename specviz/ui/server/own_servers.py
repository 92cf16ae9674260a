"""The servers that the page may call: those configured by its owner and, on a private page, any typed address."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from specviz.backends.server import address
from specviz.backends.server.address import Server
from specviz.errors import SpecvizError


class OwnServers:
    """Configured by flags, or else environment variables. Every server gets a name, as visitors never see its URL."""

    def __init__(
        self,
        plain: str | None = None,
        speculative: Sequence[str] | None = None,
        hardware: str = "",
        plain_model: str | None = None,
        speculative_models: Sequence[str] | None = None,
    ) -> None:
        plain = plain or os.environ.get("SPECVIZ_PLAIN_SERVER", "").strip()
        speculative = speculative or _listed(os.environ.get("SPECVIZ_SPECULATIVE_SERVERS", ""))
        self.hardware = hardware or os.environ.get("SPECVIZ_SERVER_HARDWARE", "")
        first = [address.owned(plain, "plain")] if plain else []
        rest = [
            address.owned(text, f"speculating {number}" if len(speculative) > 1 else "speculating")
            for number, text in enumerate(speculative, 1)
        ]
        first = address.serving(first, _listed(plain_model or os.environ.get("SPECVIZ_PLAIN_MODEL", ""))[:1])
        rest = address.serving(rest, speculative_models or _listed(os.environ.get("SPECVIZ_SPECULATIVE_MODELS", "")))
        named = address.distinct_servers([*first, *rest] if first else []) if first or rest else []
        self.plain, self.speculative = named[:1], named[1:]

    def chosen(self, values: dict[str, Any], keys: Any, private: bool, restarted: bool = False) -> list[Server]:
        """The servers named in the form, plain first. If that one was `restarted` to speculate, no plain is returned.

        `keys` maps addresses to the API keys that the visitor typed.
        """
        if not private and not self.plain:
            raise SpecvizError(
                "This page's owner has named no servers. Run specviz on your own machine to measure yours."
            )

        def side(texts: list[str], name: str) -> list[Server]:
            servers = [self._one(text, keys if isinstance(keys, dict) else {}, private) for text in texts]
            return address.serving(servers, _listed(values.get(f"{name}_model")) if private else [])

        first, rest = _listed(values["plain"]), _listed(values["speculative"])
        if restarted:
            return side(rest or first, "speculative")
        if len(plain := side(first, "plain")) != 1:
            raise SpecvizError(f"Name one plain server, and up to {address.MOST_SPECULATING} that speculate.")
        return address.distinct_servers([*plain, *side(rest, "speculative")])

    def _one(self, text: str, keys: dict[str, Any], private: bool) -> Server:
        if owned := next((server for server in self.plain + self.speculative if server.name == text), None):
            return replace(owned, public=not private)
        if not private:
            raise SpecvizError("This page can use only the servers that its owner named.")
        return address.typed(text, str(keys.get(text, "")))


def _listed(value: Any) -> list[str]:
    texts = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else []
    return [text.strip() for text in texts if isinstance(text, str) and text.strip()]
