"""The private endpoint that starts any of the page's jobs, and `Offer`, by which a tab registers them."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

import gradio as gr

from specviz.errors import SettingError, SpecvizError
from specviz.ui.server.admission import Validator
from specviz.ui.server.streaming import DEVICE, Update

Values = dict[str, Any]
# Calling a job validates its values at once, and raises if they are invalid. The work starts when the stream is read.
Job = Callable[[Values], Generator[Update, None, None]]
Answer = Callable[[dict[str, Any]], Any]  # handles a request that needs no model: see questions.py


@dataclass
class Offer:
    """What one tab registers with the server."""

    form: dict[str, Values] = field(default_factory=dict)  # from `forms.connect`
    jobs: dict[str, Job] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    catalogue: Values = field(default_factory=dict)  # static data that every script receives when it mounts

    def worded(self, error: SpecvizError) -> str:
        """The error's message, with a setting named by its label in the form."""
        if isinstance(error, SettingError) and error.name in self.form:
            return f"{self.form[error.name]['label']} {error.complaint}"
        return str(error)


def build(offers: list[Offer]) -> dict[int, Validator]:
    by_kind = {kind: offer for offer in offers for kind in offer.jobs}

    def job(kind: str, values: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
        yield from by_kind[kind].jobs[kind](values)

    def validate(data: list[Any]) -> str | None:
        kind, values = data
        if not isinstance(kind, str) or kind not in by_kind or not isinstance(values, dict):
            return "The request is malformed."
        try:
            by_kind[kind].jobs[kind](values).close()
        except SpecvizError as error:
            return by_kind[kind].worded(error)
        return None

    event = gr.api(job, api_name="job", api_visibility="private", concurrency_id=DEVICE, concurrency_limit=1)
    return {event["id"]: validate}
