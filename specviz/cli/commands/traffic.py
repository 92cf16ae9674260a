"""Find how many users your servers carry, and up to how many speculation pays."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from specviz.cli import flags, server_flags, terminal
from specviz.cli.commands import prompts as prompt_command
from specviz.cli.saving import Autosave
from specviz.cli.show import show
from specviz.conversation import Conversation
from specviz.errors import SpecvizError
from specviz.record.traffic import FORMAT, Load, Traffic, user_counts
from specviz.settings import DEFAULTS, SETTINGS, Templating, declared

if TYPE_CHECKING:
    from specviz.traffic.measure import TrafficMeasurement

PROMPTS = "all"


def add_flags(command: ArgumentParser) -> None:
    server_flags.add_servers(command, several=True)
    command.add_argument("--against", metavar="FILE", help="in place of --plain-server: its measurement, made alone")
    command.add_argument("--target", metavar="M", help="the model on both sides, if the servers list several")
    command.add_argument("--prompts", default=PROMPTS, metavar="FILE|SUITE", help="default: all the suites")
    prompt_command.add_parsing_flags(command)
    command.add_argument(
        "--users", default=",".join(map(str, Load().users)), metavar="N,N", help="default: %(default)s"
    )
    command.add_argument("--rounds", type=int, default=Load.rounds, metavar="N", help="at each (default: %(default)s)")
    command.add_argument("--requests", type=int, metavar="N", help="in a round (default: two a user, and at least 4)")
    command.add_argument("--prefix-cache", choices=("on", "off"), help="let shared prefixes hit (default: off)")
    server_flags.add_targets(command)
    flags.add_settings(command, [name for name, setting in SETTINGS.items() if setting.per_request])
    command.add_argument("--out", metavar="FILE", help="save the measurement")
    flags.add_json(command)
    flags.add_exports(command)


def run(options: Namespace) -> None:
    targets, measurement = server_flags.targets_of(options), _planned(options)
    flags.check_outputs(options.out, options.html, options.csv, inputs=[options.prompts, options.against])
    traffic, saved_rounds = measurement.traffic, 0
    traffic.targets = traffic.targets.overridden(targets)
    if len(traffic.servers) == 1 and not options.out:
        print("Without --out, no speculating server can be measured against this later.", file=sys.stderr)
    with Autosave(FORMAT, options.out) as saving:
        try:
            with closing(measurement.run()) as updates, terminal.Status() as status:
                for update in updates:
                    status.show(update)
                    if len(traffic.rounds) > saved_rounds:
                        saved_rounds = len(traffic.rounds)
                        saving.keep(traffic)
        finally:  # save and show the finished rounds after Ctrl-C or an error too
            if traffic.rounds:
                saving.keep(traffic)
                show(traffic, options)


def _planned(options: Namespace) -> "TrafficMeasurement":
    from specviz.traffic.measure import TrafficMeasurement

    if (options.plain_server is None) == (options.against is None):
        raise SpecvizError("Give --plain-server, or else --against a measurement of it.")
    speculating = server_flags.named(options.speculative_server, options.speculative_model or options.target)
    settings = flags.settings_of(options)
    templating = {name: settings.pop(name) for name in declared(Templating)}
    caching = options.prefix_cache == "on"
    load = Load(user_counts(options.users), options.rounds, options.requests, **settings, prefix_cache=caching)
    asked = [replace(prompt.conversation(), **templating) for prompt in prompt_command.load(options.prompts, options)]
    if options.against is None:
        plain = server_flags.named(options.plain_server, options.plain_model or options.target)
        return TrafficMeasurement.of([*plain, *speculating], asked, load, options.hardware)
    earlier = FORMAT.load(options.against).before_sitting()
    measurement = TrafficMeasurement.against(earlier, speculating, options.hardware)
    _refuse_other_requests(options, earlier, vars(load) | templating, asked)
    return measurement


def _refuse_other_requests(
    options: Namespace, earlier: Traffic, given: dict[str, Any], asked: list[Conversation]
) -> None:
    """Raises if a flag conflicts with the `--against` file. Repeating the flags that made that file is allowed."""
    sent = earlier.conversations or []
    saved, usual = vars(earlier.load) | vars(sent[0]), DEFAULTS | vars(Load())
    usual["prefix_cache"] = None if options.prefix_cache else False
    differing = [name for name, value in given.items() if value not in (usual[name], saved[name])]
    listed = {repr((each.messages, each.tools)) for each in asked}
    if options.prompts != PROMPTS and not all(repr((each.messages, each.tools)) in listed for each in sent):
        differing.append("prompts")
    if options.hardware and earlier.hardware and options.hardware.strip() != earlier.hardware:
        differing.append("hardware")
    if differing:
        raise SpecvizError(
            f"{flags.flag(differing[0])} differs from the measurement in {options.against}. Leave it out."
        )
