"""Prints any result as text or JSON, and writes the HTML and CSV exports that were requested."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from specviz.analysis.traffic.report import by_prompt_length, report, table
from specviz.cli.show_comparison import print_comparison
from specviz.cli.show_run import print_run
from specviz.cli.terminal import print_json, print_table, say
from specviz.errors import SpecvizError
from specviz.host import files
from specviz.record.traffic import Traffic
from specviz.ui import export
from specviz.ui.results import kind_of


def print_traffic(traffic: Traffic) -> None:
    figures = report(traffic)
    say(figures["setting"], "dim")
    for headings, lines in (table(figures), by_prompt_length(figures)):
        if lines:
            print_table(headings, lines)
    for caveat in figures["caveats"]:
        say(caveat)
    say("\n" + figures["verdict"], "bold")


PRINTERS: dict[str, Callable[[Any], None]] = {
    "run": print_run,
    "comparison": print_comparison,
    "traffic": print_traffic,
}


def show(result: object, options: Namespace) -> None:
    """Prints first and then tries every export, so that one failed write does not lose the other outputs."""
    kind = kind_of(result)
    as_csv = kind.csv
    if options.csv and not as_csv:
        raise SpecvizError(f"--csv is for a comparison or a measurement, and this file is a {kind.noun}.")
    with ExitStack() as afterwards:
        if options.html:
            afterwards.callback(lambda: files.write_text(options.html, export.page(result)))
        if options.csv and as_csv:
            afterwards.callback(lambda: files.write_text(options.csv, as_csv(kind.summary(result))))
        print_json(kind.summary(result)) if options.json else PRINTERS[kind.format.kind](result)
