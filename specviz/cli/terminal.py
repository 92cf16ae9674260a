"""Text, tables and progress. Results go to stdout and progress to stderr."""

import io
import json
import re
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Self, TypeVar

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from specviz.record.events import Progress, Work

T = TypeVar("T")


def configure_encoding() -> None:
    """Writes UTF-8 to files and pipes, whatever the code page. On a terminal, unsupported characters are escaped."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def printable(text: str) -> str:
    """Escapes control characters, so that the text cannot inject terminal escape sequences."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def say(text: str = "", style: str = "", end: str = "\n") -> None:
    Console(soft_wrap=True).print(Text(printable(text), style), end=end)


class Status:
    """A progress line. A terminal redraws it; other outputs get one line for each long-running stage."""

    def __enter__(self) -> Self:
        self._console, self._stage = Console(stderr=True), ""
        self._live = Live(console=self._console, transient=True, auto_refresh=False, redirect_stdout=False)
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def show(self, progress: Progress) -> None:
        if self._console.is_terminal:
            share = "" if progress.fraction is None else f"{progress.fraction:4.0%} "
            self._live.start()
            self._live.update(Text(share + printable(progress.text), "dim"), refresh=True)
        elif progress.lasting and progress.stage != self._stage:
            self._stage = progress.stage
            self._console.print(Text(printable(progress.stage)), soft_wrap=True)

    def clear(self) -> None:
        self._live.stop()


def with_progress(work: Work[T]) -> T:
    with closing(work), Status() as status:
        try:
            while True:
                status.show(next(work))
        except StopIteration as done:
            return done.value


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if Console().is_terminal else 200).print(table)
