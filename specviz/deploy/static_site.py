"""Saved results as a static Space: an exported page for each, and a list of them if there are several."""

import html
from collections.abc import Sequence
from typing import Any

from specviz.analysis.comparison.report import report as comparison_report
from specviz.analysis.run.verdict import verdict
from specviz.analysis.traffic.report import report as traffic_report
from specviz.deploy.contents import TEMPLATE
from specviz.errors import SpecvizError
from specviz.ui import export, results

FOLDER = "results"
LONGEST_LINE = 240


def site_files(paths: Sequence[str]) -> dict[str, bytes]:
    """The static Space's files, by path. Pages are numbered, so that local file names are not published."""
    saved = [_opened(path) for path in paths]
    if len(saved) == 1:
        pages = {"index.html": export.page(saved[0])}
    else:
        named = {f"{FOLDER}/{results.kind_of(each).noun}-{number}.html": each for number, each in enumerate(saved, 1)}
        pages = {name: export.page(result) for name, result in named.items()} | {"index.html": _index(named)}
    return {"README.md": (TEMPLATE / "static.md").read_bytes()} | {name: text.encode() for name, text in pages.items()}


def _opened(path: str) -> Any:
    try:
        return results.load(path)
    except SpecvizError as error:
        raise SpecvizError(f"{path}: {error}") from None


def _described(result: Any) -> tuple[str, str]:
    match results.kind_of(result).format.kind:
        case "run":
            return verdict(result).headline, f"A race on: {result.settings.prompt}"
        case "comparison":
            return comparison_report(result)["verdict"], f"Drafters compared for {result.settings.target}"
    figures = traffic_report(result)
    return figures["decisions"][0]["headline"], figures["setting"]


def _index(named: dict[str, Any]) -> str:
    items = "".join(
        '<p class="sv-card" style="padding:14px 18px"><a href="{}"><b>{}</b></a><br>{}</p>'.format(
            name, *(html.escape(line[:LONGEST_LINE]) for line in _described(result))
        )
        for name, result in named.items()
    )
    styles = "".join((export.STATIC / "css" / name).read_text(encoding="utf-8") for name in ("base.css", "manual.css"))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>specviz</title>'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{styles}</style>'
        f'<body class="sv-offline"><main class="sv sv-manual"><h1>Speculative decoding, measured</h1>{items}</main>'
    )
