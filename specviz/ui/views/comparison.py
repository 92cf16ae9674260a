"""A comparison, as its tab is sent it: the saved file in parts, its figures, and its races on request."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from specviz.analysis.comparison.playback import Playback
from specviz.analysis.comparison.report import COLUMNS, Report, cells, report, slices
from specviz.comparing.plan import BEST
from specviz.record import comparison as comparisons
from specviz.record import formats
from specviz.record.comparison import GROWING, Comparison
from specviz.settings import DEFAULTS, MAX_NEW_TOKENS
from specviz.ui.views.run import View, run_view, titles

# An exported page has no server to ask, so it holds the races of the first few prompts.
EXPORTED_PROMPTS, EXPORTED_RACE_BYTES = 24, 4_000_000


class GrowingView:
    """Its values are JSON strings, which Gradio sends again only if they change, and `parts` only gets longer."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._prompts = formats.to_json(formats.to_data(comparison.prompts))
        self._sent = dict.fromkeys(GROWING, 0)
        self._parts: list[str] = []
        self._figures = ""

    def add_new_items(self) -> None:
        lists = {name: getattr(self._comparison, name)[sent:] for name, sent in self._sent.items()}
        if any(lists.values()):
            self._parts.append(formats.to_json({name: formats.to_data(items) for name, items in lists.items()}))
            self._sent = {name: self._sent[name] + len(items) for name, items in lists.items()}

    def refigure(self, whole: bool) -> None:
        """Only a `whole` view can be filtered by category, and has a decision for each row."""
        reports = slices(self._comparison) if whole else [report(self._comparison)]
        self._figures = formats.to_json(_figures(self._comparison, reports))

    def view(self) -> View:
        bare = replace(self._comparison, prompts=[], answers=[], scores=[], results=[], skipped=[])
        head = formats.to_json(comparisons.FORMAT.document(bare))
        return {"head": head, "prompts": self._prompts, "parts": list(self._parts), "figures": self._figures}


def comparison_view(comparison: Comparison) -> View:
    growing = GrowingView(comparison)
    growing.add_new_items()
    growing.refigure(whole=True)
    return growing.view()


def exported_view(comparison: Comparison, longest: int = MAX_NEW_TOKENS) -> View:
    """With no race for an answer of more than `longest` tokens. A page that is passed on names no folder."""
    if source := comparison.source:
        comparison = replace(comparison, source=replace(source, name=PureWindowsPath(source.name).name))  # either slash
    growing, playback = GrowingView(comparison), Playback(comparison)
    growing.refigure(whole=True)
    lengths = {row["draft"]: row["draft_length"] for row in report(comparison)["rows"]}
    races, size = {}, 0
    for answer in [answer for answer in comparison.answers if answer.tokens <= longest][:EXPORTED_PROMPTS]:
        if size < EXPORTED_RACE_BYTES and (found := race_views(playback, answer.prompt, lengths)):
            races[str(answer.prompt)] = text = formats.to_json(found)
            size += len(text)
    return {**growing.view(), "races": races}


def race_views(playback: Playback, prompt: int, lengths: Mapping[str, Any]) -> dict[str, View]:
    """By drafter, for those that have a race on this prompt at their length."""
    runs = {draft: playback.race(draft, prompt, length) for draft, length in lengths.items()}
    return {draft: run_view(run) for draft, run in runs.items() if run}


def _figures(comparison: Comparison, reports: list[Report]) -> View:
    for each in reports:
        del each["skipped"]  # which the file holds, and the caveats word
        for row in each["rows"]:
            row["cells"] = cells(row)
    form = {**DEFAULTS, **formats.to_data(comparison.settings), "confirm": comparison.confirm}
    if comparison.best_length:
        form["draft_length"] = BEST
    return {"slices": reports, "titles": titles(), "columns": COLUMNS, "form": form}
