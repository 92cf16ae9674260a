"""A race as coloured text."""

from rich.console import Console

from specviz.analysis.figures import times_or_slowdown
from specviz.analysis.run import gain, metrics
from specviz.analysis.run.summary import summarize
from specviz.analysis.run.verdict import shown_decode_speedup, verdict
from specviz.cli.terminal import say
from specviz.record.run import Run, Step

STYLES = {
    "accepted": "green",
    "rejected": "red strike",
    "discarded": "dim strike",
    "correction": "yellow underline",
    "bonus": "magenta underline2",
    "plain": "",
    "unreported": "",
}
TONES = {"good": "bold green", "bad": "bold red", "neutral": "bold"}


def print_step(step: Step) -> None:
    """Prints a step's tokens. Without colour, omits rejected and discarded ones, which would look like output."""
    coloured = Console().color_system is not None
    for token in step.tokens:
        if token.in_text:
            say(token.text, STYLES.get(token.outcome, ""), end="")
        elif coloured:
            say((token.label or token.text).replace("\n", "↵"), STYLES[token.outcome], end="")


def print_run(run: Run) -> None:
    for step in run.speculative.steps:
        print_step(step)
    print_result(run)


def print_result(run: Run) -> None:
    say("\n")
    if Console().color_system:
        for outcome, style in STYLES.items():
            say(outcome, style, end="")
            say(end="  ")
        say("\n")
    if metrics.first_difference(run.plain, run.speculative):
        say("The plain lane wrote:", "bold")
        say(summarize(run)["plain"]["text"] + "\n")
    result = verdict(run)
    say(result.headline, TONES[result.tone])
    decode = shown_decode_speedup(run, gain.of_run(run))
    for figure in result.figures:
        beside = f"; decode speed-up {times_or_slowdown(decode)}" if figure.name == "speed" and decode else ""
        say(figure.value, TONES[figure.tone], end="")
        say(f" ({figure.caption}{beside})")
    for condition in result.conditions:
        say(condition.text, TONES[condition.tone])
    for note in result.notes:
        say(note)
    say(f"{run.settings.target} with {run.settings.draft} on {run.setup.hardware}; {run.setup.target_path}", "dim")
