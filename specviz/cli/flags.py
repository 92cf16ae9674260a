"""The flags that several commands share."""

import argparse
import os
from collections.abc import Iterable, Mapping
from typing import Any

from specviz import drafters, prompts
from specviz.cli.commands.prompts import with_notes_printed
from specviz.errors import SpecvizError
from specviz.host import files
from specviz.settings import DEFAULTS, SETTINGS, Setting
from specviz.settings.checks import Choice, Number, Switch, Whole, whole_or_text

MODEL = "a Hub id or a folder"
MESSAGES = 'a JSON list of chat messages, or {"messages", "tools"}'


def add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print only JSON")


def add_history(command: argparse.ArgumentParser) -> None:
    command.add_argument("--history", metavar="FILE", help="answers for suffix to start from: a log, or a comparison")


def add_exports(command: argparse.ArgumentParser) -> None:
    command.add_argument("--html", metavar="FILE", help="write a single page that works offline")
    command.add_argument("--csv", metavar="FILE", help="write a comparison's table")


def check_outputs(*paths: str | None, inputs: Iterable[str | None] = ()) -> None:
    """Checks output paths before any work starts. None means that a flag was not given; an input may be a suite."""
    outputs = [path for path in paths if path is not None]
    read = [path for path in inputs if path and os.path.isfile(path)]
    for index, path in enumerate(outputs):
        files.check_writable(path)
        if other := next((other for other in read if files.same_file(path, other)), None):
            raise SpecvizError(f"Cannot write {path}: that would replace the input, {other}.")
        if other := next((other for other in outputs[:index] if files.same_file(path, other)), None):
            raise SpecvizError(f"Cannot write {path}: it is the same file as another output, {other}.")


def settings_of(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if name in SETTINGS}


def messages_options(options: argparse.Namespace) -> dict[str, Any]:
    if options.messages is None:
        return {}
    (prompt,) = with_notes_printed(prompts.load_messages(options.messages, options.encoding))
    conversation = prompt.conversation()
    return {"messages": conversation.messages, "tools": conversation.tools}


def add_models(command: argparse.ArgumentParser, several: bool = False) -> None:
    command.add_argument("--target", metavar="M", help=f"{MODEL} (default: to suit the hardware)")
    others = ", ".join(kind.name for kind in drafters.NAMED)
    more = f"of a model or a trained head; or {others} or suffix+M" + ("; may be repeated" if several else "")
    command.add_argument("--draft", action="append" if several else "store", metavar="M", help=f"{MODEL}, {more}")


def add_settings(
    command: argparse.ArgumentParser, names: Iterable[str] = SETTINGS, defaults: Mapping[str, Any] = DEFAULTS
) -> None:
    for name in names:
        default, described = defaults.get(name, SETTINGS[name].default), SETTINGS[name].help
        described += "" if default is None or default is False else f" (default: {default})"
        command.add_argument(flag(name), default=default, help=described, **_parsing(SETTINGS[name]))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parsing(setting: Setting) -> dict[str, Any]:
    match setting.range:
        case Whole():
            return {"type": whole_or_text, "metavar": "N"}
        case Number():
            return {"type": float, "metavar": "X"}
        case Choice(choices):
            return {"choices": choices}
        case Switch():
            return {"action": "store_true"}
    return {"metavar": "NAME"}
