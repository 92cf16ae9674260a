"""The flags that name servers."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from specviz.backends.server import address
from specviz.cli.flags import flag
from specviz.errors import SpecvizError
from specviz.record.traffic import Targets
from specviz.settings import DEFAULTS, SETTINGS

ADDRESS = "[NAME=]URL"
FIXED = ("draft", "history", *(name for name, setting in SETTINGS.items() if not setting.per_request))


def add_servers(command: ArgumentParser, several: bool = False) -> None:
    command.add_argument("--plain-server", metavar=ADDRESS, help="a server that does not speculate")
    options: dict[str, Any] = {"action": "extend", "nargs": "+"} if several else {}
    described = "servers of the same model that do" if several else "a server of the same model that does"
    command.add_argument("--speculative-server", metavar=ADDRESS, help=described, **options)
    _add_plain_model(command)
    command.add_argument("--speculative-model", metavar="NAME", help="likewise: for all, or one for each", **options)
    _add_hardware(command)


def add_answering_server(command: ArgumentParser) -> None:
    command.add_argument(
        "--plain-server", metavar=ADDRESS, help="take the target's answers from it, and load only drafts"
    )
    _add_plain_model(command)
    command.add_argument(
        "--draft-cost",
        action="extend",
        nargs="+",
        type=float,
        metavar="C",
        help="one draft token's time on that server, in plain passes: for all draft models, or for each in turn",
    )
    _add_hardware(command)


def add_targets(command: ArgumentParser) -> None:
    command.add_argument("--max-ttft", type=float, metavar="MS", help="the limit on the time to the first token")
    command.add_argument("--max-tpot", type=float, metavar="MS", help="the limit on the time for each later token")
    command.add_argument("--cost-per-hour", type=float, metavar="C", help="of one server, in any currency")


def targets_of(options: Namespace) -> Targets:
    return Targets(options.max_ttft, options.max_tpot, options.cost_per_hour)


def named(texts: str | list[str] | None, models: str | list[str] | None) -> list[address.Server]:
    """The servers given by a server flag and its model flag. Either flag may have one value or several."""
    listed = [[given] if isinstance(given, str) else given or [] for given in (texts, models)]
    return address.serving([address.owned(text) for text in listed[0]], listed[1])


def _add_plain_model(command: ArgumentParser) -> None:
    command.add_argument("--plain-model", metavar="NAME", help="which model, if the plain server lists several")


def _add_hardware(command: ArgumentParser) -> None:
    command.add_argument("--hardware", default="", metavar="TEXT", help="what the servers run on, for the record")


def refuse_what_servers_fix(options: Namespace, names: Sequence[str] = FIXED) -> None:
    for name in names:
        if getattr(options, name) != DEFAULTS.get(name):
            raise SpecvizError(f"{flag(name)} does not apply here: a server settles that when it starts.")
