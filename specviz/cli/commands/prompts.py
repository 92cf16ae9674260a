"""Print the prompts in a file or suite, as read. The fields used and ignored go to stderr."""

import sys
from argparse import ArgumentParser, Namespace

from specviz import prompts as prompt_sources
from specviz.cli import terminal


def add_flags(command: ArgumentParser) -> None:
    command.add_argument("file", metavar="FILE|SUITE")
    add_parsing_flags(command)


def add_parsing_flags(command: ArgumentParser) -> None:
    command.add_argument("--column", metavar="NAME", help="the column or field that holds the prompts")
    add_encoding_flag(command)


def add_encoding_flag(command: ArgumentParser) -> None:
    command.add_argument("--encoding", metavar="NAME", help="of a file that is not UTF-8, such as windows-1250")


def load(source: str, options: Namespace) -> list[prompt_sources.Prompt]:
    """Loads a file or suite for any command that takes prompts, and prints the notes on it to stderr."""
    return with_notes_printed(prompt_sources.load(source, options.column, options.encoding, flags=True))


def with_notes_printed(parsed: prompt_sources.PromptFile) -> list[prompt_sources.Prompt]:
    for note in parsed.notes:
        print(terminal.printable(note), file=sys.stderr)
    return parsed.prompts


def run(options: Namespace) -> None:
    terminal.print_json([prompt.entry() for prompt in load(options.file, options)])
