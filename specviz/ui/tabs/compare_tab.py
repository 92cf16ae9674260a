"""The Compare drafts tab: its form, its jobs, and the questions about prompts and comparisons that need no model."""

import functools
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import gradio as gr

from specviz import drafters, prompts
from specviz.analysis.comparison.evidence import Evidence
from specviz.analysis.comparison.playback import Playback
from specviz.analysis.comparison.report import as_csv, report
from specviz.comparing.plan import BEST, CONFIRM, DEFAULT_OPTIONS, DEFAULT_SUITE
from specviz.errors import SpecvizError
from specviz.record import comparison as comparisons
from specviz.record import comparison_events
from specviz.record.comparison_events import Event, Removal
from specviz.recordings import recorded
from specviz.settings import QUANTIZATIONS
from specviz.ui import browser
from specviz.ui.server import prompt_choice
from specviz.ui.server.jobs import Answer, Offer, Values
from specviz.ui.server.limits import uploaded
from specviz.ui.server.live_comparison import GAP_SECONDS, LiveComparison, LiveSizes, describe_history, planned, texts
from specviz.ui.server.service import Service
from specviz.ui.server.streaming import Update, stream
from specviz.ui.tabs import controls, forms
from specviz.ui.views.comparison import comparison_view, exported_view, race_views
from specviz.ui.views.run import titles


def build(service: Service) -> Offer:
    with gr.Column(elem_classes="sv-form"):
        with gr.Row(elem_classes="sv-pickers sv-compare-models"):
            with gr.Column(scale=3, min_width=350):
                fields: forms.Fields = {"target": controls.model_picker("Target", service.targets, service)}
            with gr.Column(scale=7, min_width=350):
                controls.slot("sv-compare-drafters")
        controls.slot("sv-compare-prompts")
        with gr.Row(elem_classes="sv-actions sv-compare-actions"):
            start = gr.Button("Compare", variant="primary", scale=0, min_width=0)
            with gr.Column(min_width=290):
                controls.slot("sv-compare-bar")
        with gr.Column(elem_id="sv-compare-settings", elem_classes="sv-folded"):
            with gr.Row(elem_classes="sv-settings"):
                fields["quantization"] = controls.precision_picker(service)
                fields["confirm"] = gr.Number(CONFIRM, label="Leaders to race", step=1, min_width=0)
                fields["fresh"] = gr.Checkbox(False, label="Measure afresh", info="Reuse no answers", min_width=0)
            fields |= controls.settings(service, **DEFAULT_OPTIONS)
            _offer_best(fields["draft_length"])
            controls.slot("sv-compare-history")
            with gr.Row(elem_classes="sv-actions"):
                check = gr.Button("Check sizes", scale=0, min_width=0)
    panel = browser.mount("compare/compare_tab.js", elem_id="sv-compare")

    def asked_for(values: Values) -> comparisons.Comparison:
        drafts, choice = values.get("drafts", _ticked(service)), values.get("prompts", {"suite": DEFAULT_SUITE})
        options = {name: value for name, value in forms.parse(fields, values).items() if name != "fresh"}
        return planned(service, drafts, choice, **options)

    def compare(values: Values) -> Generator[Update, None, None]:
        live = LiveComparison(service, values, lambda: asked_for(values))
        return stream(live.updates(), live.view, gap=GAP_SECONDS)

    def sizes(values: Values) -> Generator[Update, None, None]:
        live = LiveSizes(asked_for(values), service)
        return stream(live.updates(), live.view)

    return Offer(
        form=forms.connect("compare", fields, {"compare": [start.click], "sizes": [check.click]}, panel),
        jobs={"compare": compare, "sizes": sizes},
        answers=_answers(service),
        catalogue={"suites": list(prompts.suites())},
    )


def _answers(service: Service) -> dict[str, Answer]:
    def opened(question: Values) -> comparisons.Comparison:
        """Parses the page's event log or a saved file, without any drafters that the visitor has `removed`."""
        comparison = comparison_events.parse(uploaded(question["data"], service.limits))
        return _remove(comparison, names) if (names := texts(question.get("removed", []))) else comparison

    def races(question: Values) -> Any:
        """A run view for each drafter, from a log that holds the events of one prompt."""
        comparison = opened(question)
        asked, limit = question["lengths"], service.limits.new_tokens
        if (tokens := max((answer.tokens for answer in comparison.answers), default=0)) > limit:
            raise SpecvizError(
                f"This answer is too long to play here: {tokens:,} tokens, and this server allows {limit:,}."
            )  # a reconstructed race is far larger than the uploaded score
        lengths = {each.name: asked[each.name] for each in comparison.candidates if each.name in asked}
        return race_views(Playback(comparison), comparison.answers[0].prompt, lengths) if comparison.answers else {}

    def as_finished(question: Values) -> Any:
        """Removes the drafters that were added since the comparison last finished, which makes it finished again."""
        comparison = opened(question)
        added = [each.name for each in comparison.candidates if each.name not in (comparison.finished_for or ())]
        if len(added) == len(comparison.candidates):
            raise SpecvizError("This comparison has never finished.")
        return comparison_view(_remove(comparison, added))

    def without_steps(question: Values) -> Any:
        comparison = opened(question)
        return comparisons.FORMAT.document(replace(comparison, results=[r.without_steps() for r in comparison.results]))

    shipped = functools.cache(lambda repetitive: comparison_view(recorded.comparison(repetitive)))
    return {
        "drafters": lambda question: {
            "listed": service.drafts,
            "ticked": _ticked(service),
            "titles": titles(),
            "most": service.limits.drafters,
            "precisions": QUANTIZATIONS[1:] if service.limits.any_model else None,
        },
        "prompts": lambda question: prompt_choice.describe(question["choice"], service.limits),
        "history": lambda question: describe_history(question["file"], service.limits),
        "recorded_comparison": lambda question: shipped(question.get("name") == recorded.REPETITIVE),
        "comparison": lambda question: comparison_view(opened(question)),
        "comparison_as_finished": as_finished,
        "comparison_file": lambda question: comparisons.FORMAT.document(opened(question)),
        "comparison_races": races,
        "comparison_without_steps": without_steps,
        "comparison_csv": lambda question: as_csv(
            report(opened(question), question.get("category")), question.get("length")
        ),
        "comparison_export": lambda question: exported_view(opened(question), service.limits.new_tokens),
    }


def _remove(comparison: comparisons.Comparison, drafts: list[str]) -> comparisons.Comparison:
    """Removes `drafts` in place. Other rows keep their prompts and figures, unless this finishes the comparison."""
    rest = comparison.without(drafts)
    if not rest.candidates:
        raise SpecvizError("A comparison needs at least one drafter.")
    gained = set() if rest.finished else set(Evidence(rest).prompts) - set(Evidence(comparison).prompts)
    comparison_events.apply(comparison, Event(removal=Removal(drafts, sorted(gained))))
    return comparison


def _ticked(service: Service) -> list[str]:
    models = [name for name in service.drafts if (kind := drafters.named(name)).model and not kind.learns]
    return [*models[:2], *drafters.model_free_names()]


def _offer_best(length: gr.Dropdown) -> None:
    length.choices, length.value = [(BEST, BEST), *length.choices], BEST
    length.info = "best: each drafter's own"
