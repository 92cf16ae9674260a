"""The manual's Markdown files: in `docs/` beside the package or, in a wheel, where setup.py has copied them."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def pages() -> list[Path]:
    return sorted(PACKAGE.glob("manual/*.md")) or sorted(PACKAGE.parent.glob("docs/*.md"))
