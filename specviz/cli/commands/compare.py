"""Rank drafters for one target."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace

from specviz.backends.local import LocalBackend
from specviz.cli import flags, server_flags, terminal
from specviz.cli.commands import prompts as prompt_command
from specviz.cli.saving import Autosave
from specviz.cli.show import show
from specviz.cli.show_comparison import print_predictions, print_previews
from specviz.comparing import history, plan
from specviz.comparing.answer_cache import AnswerCache
from specviz.comparing.measure import CONFIRMING, Measurement
from specviz.errors import SpecvizError
from specviz.record.comparison import FORMAT, Comparison, Source


def add_flags(command: ArgumentParser) -> None:
    flags.add_models(command, several=True)
    command.add_argument(
        "--prompts",
        "--messages",
        default=plan.DEFAULT_SUITE,
        metavar="FILE|SUITE",
        help="default: the %(default)s suite",
    )
    prompt_command.add_parsing_flags(command)
    command.add_argument("--limit", type=int, metavar="N", help="use only N prompts, spread over the categories")
    command.add_argument(
        "--confirm",
        type=int,
        default=plan.CONFIRM,
        metavar="N",
        help="how many leaders are really raced (default: %(default)s; 0 only scores)",
    )
    command.add_argument("--fresh", action="store_true", help="measure again what earlier runs left in the cache")
    flags.add_history(command)
    server_flags.add_answering_server(command)
    flags.add_settings(command, defaults=plan.DEFAULT_OPTIONS | {"draft_length": plan.BEST})
    command.add_argument("--out", metavar="FILE", help="save the comparison, as it grows")
    flags.add_json(command)
    flags.add_exports(command)


def run(options: Namespace) -> None:
    prompts, settings = prompt_command.load(options.prompts, options), flags.settings_of(options)
    comparison = plan.asked_for(prompts, options.limit, options.target, options.draft, options.confirm, **settings)
    comparison = replace(comparison, source=Source(options.prompts, options.column, options.encoding))
    flags.check_outputs(options.out, options.html, options.csv, inputs=[options.prompts, options.history])
    backend = LocalBackend()
    if options.plain_server is not None:
        comparison, backend = _on_server(comparison, options)
    elif options.draft_cost or options.hardware:
        raise SpecvizError(
            f"{'--draft-cost' if options.draft_cost else '--hardware'} applies only with --plain-server."
        )
    names = [candidate.name for candidate in comparison.candidates]
    given = history.load(options.history, names, options.column, options.encoding)
    measurement = Measurement(comparison, backend, AnswerCache.on_disk(), options.fresh, history=given)
    with Autosave(FORMAT, options.out) as saving:
        try:
            if not options.json and options.plain_server is None:
                print_previews(terminal.with_progress(backend.preview(comparison.settings.request(), names)))
            _measure(measurement, comparison, saving)
        finally:  # save and show the partial result after Ctrl-C or an error too
            if _has_result(comparison):
                saving.keep(comparison)
                if reused := sum(bool(event.cached) for event in measurement.events):
                    print(f"Earlier runs supplied {reused:,} of the answers. All times are new.", file=sys.stderr)
                show(comparison, options)


def _on_server(comparison: Comparison, options: Namespace) -> tuple[Comparison, LocalBackend]:
    from specviz.backends.server.answers import ServedTarget

    if options.target is None:
        raise SpecvizError(
            "--plain-server needs --target too: the Hub id or folder of the server's model, for its tokenizer."
        )
    if options.confirm not in (0, plan.CONFIRM):
        raise SpecvizError(
            "--confirm does not apply here: drafts are only scored against a server. To race one, use specviz traffic."
        )
    server_flags.refuse_what_servers_fix(options, ("lenience", "quantization"))
    backend = ServedTarget(server_flags.named(options.plain_server, options.plain_model)[0], options.hardware)
    return plan.on_server(comparison, options.draft_cost), backend


def _measure(measurement: Measurement, comparison: Comparison, saving: Autosave[Comparison]) -> None:
    saved_at, scoring = 0, True
    with closing(measurement.run()) as work, terminal.Status() as status:
        for progress in work:
            if scoring and progress.stage == CONFIRMING:
                scoring = False
                status.clear()
                print_predictions(comparison)
            status.show(progress)
            if measurement.prompts_done > saved_at and not saving.throttled and _has_result(comparison):
                saving.keep(comparison)
                saved_at = measurement.prompts_done


def _has_result(comparison: Comparison) -> bool:
    return bool(comparison.scores or comparison.results or comparison.finished)
