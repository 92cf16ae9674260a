"""Connects a Gradio form to its tab's script (static/js/page/form.js), and parses the values sent with a job."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from specviz.settings import SETTINGS
from specviz.settings.checks import Whole, whole_or_text
from specviz.ui import browser
from specviz.ui.server.jobs import Values

Fields = dict[str, Any]  # a setting's name, to its control
INTERNAL: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}


def connect(
    tab: str, fields: Fields, actions: dict[str, Sequence[Callable[..., Any]]], panel: gr.HTML
) -> dict[str, Values]:
    """Wires the form's events to `panel`, the tab's mounted script. They all run in the browser.

    Returns a description of each field, for that script.
    """
    controls, names, module = list(fields.values()), json.dumps(list(fields)), browser.imported("page/form.js")
    for action, triggers in {**actions, "change": [control.change for control in controls]}.items():
        values = f"Object.fromEntries({names}.map((name, index) => [name, values[index]]))"
        script = f'async (...values) => {{ ({module}).onFormEvent("{tab}", "{action}", {values}); }}'
        gr.on(triggers, None, controls, js=script, trigger_mode="multiple", **INTERNAL)
    script = f'async () => ({module}).updates("{tab}", {names})'
    panel.input(None, None, controls, js=script, trigger_mode="multiple", **INTERNAL)
    return {name: _described(control) for name, control in fields.items()}


def parse(fields: Fields, given: Values) -> Values:
    """One value for each field, converted to the type that `Request` takes. `Request` validates the ranges."""
    values = {name: given.get(name, control.value) for name, control in fields.items()}
    for name, value in values.items():
        if isinstance(value, float) and value.is_integer():
            values[name] = int(value)
        elif name in SETTINGS and isinstance(SETTINGS[name].range, Whole) and isinstance(value, str):
            values[name] = whole_or_text(value) if value.strip() else None
    return values


def _described(control: Any) -> Values:
    closed = hasattr(control, "choices") and not getattr(control, "allow_custom_value", False)
    return {
        "label": control.label,
        "value": control.value,
        "type": {gr.Number: "number", gr.Slider: "number", gr.Checkbox: "checkbox"}.get(type(control), "text"),
        "choices": [value for _, value in control.choices] if closed else None,
    }
