"""The Compare drafts tab's jobs: checks a request against the server's limits, and streams the results."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from specviz import drafters
from specviz.analysis.figures import counted
from specviz.comparing import history
from specviz.comparing.answer_cache import AnswerCache
from specviz.comparing.leases import LeasedMeasurement
from specviz.comparing.plan import ANY_PROMPT, BEST, DEFAULT_OPTIONS, plan
from specviz.comparing.resume import cannot_resume, resumed_from
from specviz.drafters.history import History
from specviz.errors import SettingError, SpecvizError
from specviz.host import files
from specviz.record import comparison_events
from specviz.record.comparison import Comparison, Source
from specviz.record.events import Progress, Work
from specviz.ui.server import prompt_choice
from specviz.ui.server.limits import Limits, uploaded
from specviz.ui.server.service import Service
from specviz.ui.views import comparison as views
from specviz.ui.views.run import View

GAP_SECONDS = 0.7  # between updates: rendering them takes CPU time from the models being timed
# Each update of the figures resends them all, so it waits until the number of event batches has grown by this factor.
# That keeps the total sent proportional to the final size.
REFIGURE_AT = 1.1
NOT_INHERITED = ("prompt", "messages", "tools", "draft", "device")  # when a comparison is resumed


def planned(service: Service, drafts: Any, choice: Any, confirm: Any, **options: Any) -> Comparison:
    if best_length := options["draft_length"] == BEST:
        options["draft_length"] = DEFAULT_OPTIONS["draft_length"]
    request = service.request(ANY_PROMPT, draft=service.drafts[0], **options)
    prompts = prompt_choice.chosen(choice, service.limits)
    comparison = plan(request, _names(drafts), prompts, confirm, best_length)
    if name := choice.get("name") if "data" in choice else choice.get("suite"):
        source = Source(name, choice.get("column") or None, choice.get("encoding") or None)
        comparison = replace(comparison, source=source)
    return _checked(comparison, service)


def _carried_on(service: Service, drafts: Any, text: Any) -> Comparison:
    """Resumes a comparison from the event log that the page sends back, which is validated like an uploaded file."""
    if not isinstance(text, str):
        raise SpecvizError("The request is malformed.")
    data, limits = text.encode(errors="replace"), service.limits
    files.check_size(len(data), limits.upload_bytes)
    earlier = comparison_events.parse(data)
    if earlier.served or not earlier.prompts:
        raise cannot_resume(earlier.settings.target)
    options = {name: value for name, value in earlier.settings.request().options().items() if name not in NOT_INHERITED}
    request = service.request(ANY_PROMPT, draft=service.drafts[0], **options)
    asked = plan(request, _names(drafts), earlier.prompts, earlier.confirm, earlier.best_length)
    return _checked(resumed_from(earlier, asked, limits.drafters), service)


def texts(value: Any) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise SpecvizError("The request is malformed.")
    return value


def _names(drafts: Any) -> list[str]:
    return [drafters.named(name.strip()).name for name in texts(drafts)]


def _checked(comparison: Comparison, service: Service) -> Comparison:
    service.check_models([candidate.name for candidate in comparison.candidates], service.drafts)
    _check_sizes(comparison, service.limits)
    return comparison


def _check_sizes(comparison: Comparison, limits: Limits) -> None:
    if (count := len(comparison.candidates)) > limits.drafters:
        raise SpecvizError(
            f"There are too many drafters: {count:,}, and this server allows {limits.drafters:,} drafters."
        )
    if (count := len(comparison.prompts)) > limits.prompts:
        raise SpecvizError(f"There are too many prompts: {count:,}, and this server allows {limits.prompts:,} prompts.")
    if (tokens := comparison.settings.max_new_tokens) > limits.compared_tokens:
        raise SettingError(
            "max_new_tokens",
            f"is too high: {tokens:,}, and this server allows {limits.compared_tokens:,} in a comparison.",
        )
    if not limits.any_model:  # on a private server, a prompt that is too long is skipped and the rest are run
        for number, prompt in enumerate(comparison.prompts, 1):
            if (size := prompt.conversation().characters) > limits.prompt_characters:
                raise SpecvizError(
                    f"Prompt {number} is too long: {size:,}, and this server allows {limits.prompt_characters:,} "
                    "characters."
                )


def history_in(upload: Any, limits: Limits, prompts: Source | None = None) -> History:
    """Parses suffix decoding's history from `upload`: None, or {name, data} with optional {column} and {encoding}.

    The column defaults to that of `prompts`, which may be the same log.
    """
    if upload is None:
        return History()
    if not isinstance(upload, dict) or not all(
        isinstance(each, str) for each in [upload.get("data"), *upload.values()]
    ):
        raise SpecvizError("The request is malformed.")
    data, column = uploaded(upload["data"], limits), upload.get("column") or (prompts.column if prompts else None)
    given = history.parse(data, upload.get("name", ""), column, upload.get("encoding") or None, limits.upload_bytes)
    files.check_size(given.characters, limits.history_bytes)
    return given


def describe_history(upload: Any, limits: Limits) -> dict[str, Any]:
    try:
        return {"answers": len(history_in(upload, limits).given)}
    except SpecvizError as error:
        return prompt_choice.unreadable(error)


class LiveSizes:
    def __init__(self, comparison: Comparison, service: Service) -> None:
        self._comparison, self._backend = comparison, service.backend
        self._previews: list[View] | None = None

    def updates(self) -> Work[None]:
        yield Progress("Reading the models' configs")
        names = [candidate.name for candidate in self._comparison.candidates]
        found = yield from self._backend.preview(self._comparison.settings.request(), names)
        self._previews = [vars(model) for model in found]

    def view(self) -> list[View] | None:
        return self._previews


class LiveComparison:
    def __init__(self, service: Service, values: dict[str, Any], from_form: Callable[[], Comparison]) -> None:
        """If `values` has an `earlier` comparison, this resumes and extends it."""
        if "earlier" in values:
            comparison = _carried_on(service, values.get("drafts"), values["earlier"])
            set_aside = {each.name for each in comparison.candidates} - set(_names(values["drafts"]))
        else:
            comparison, set_aside = from_form(), set()
        given = history_in(values.get("history"), service.limits, comparison.source) if comparison.learns else None
        # No cache on a public server: a fast answer would reveal that another visitor had sent the same prompt.
        cache = AnswerCache.on_disk() if service.limits.any_model else None
        self._leased = LeasedMeasurement(
            comparison,
            service.backend,
            cache=cache,
            fresh=values.get("fresh") is True,
            set_aside=set_aside,
            history=given,
        )
        self._comparison, self._view = comparison, views.log_view(self._leased.log)
        self._over, self._due, self._figured = False, 0.0, 0
        self._sent = len(self._leased.log.events)

    def updates(self) -> Work[None]:
        yield Progress("Starting")
        try:
            yield from self._leased.run()
        finally:
            self._over = True

    def view(self) -> View | None:
        """None until the first results have arrived."""
        comparison, events, batches = self._comparison, self._leased.log.events, self._leased.batches
        if not batches or not (comparison.answers or comparison.finished):
            return None
        if self._over or time.monotonic() >= self._due:
            # A new dict and a new list, since Gradio compares each view with the last to send only the difference.
            encoded = self._view["events"] + views.encoded(events[self._sent :])
            self._view, self._sent = self._view | {"events": encoded, "state": views.state(comparison)}, len(events)
            # Update the figures as soon as scoring ends, even if few batches were added.
            answered = len(comparison.answers) + len(comparison.skipped) == len(comparison.prompts)
            scoring_ends = answered and not comparison.results
            if self._over or batches >= self._figured * REFIGURE_AT or (scoring_ends and batches > self._figured):
                self._view["figures"], self._figured = views.figures(comparison, whole=self._over), batches
            if comparison.finished and (reused := sum(bool(event.cached) for event in events)):
                self._view["reused"] = (
                    f"{counted(reused, 'answer', 'answers')} came from earlier runs. All times are new."
                )
            self._due = time.monotonic() + GAP_SECONDS
        return self._view
