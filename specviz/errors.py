"""The exceptions that callers should handle, and helpers for their messages. Every error must be picklable."""

from collections.abc import Sequence


class SpecvizError(Exception):
    """A mistake or a limit that the user can act on. The message names the cause in a sentence or two."""


class SettingError(SpecvizError):
    """An error in one setting. The page replaces `name` with the form's label, and the CLI with the flag."""

    def __init__(self, name: str, complaint: str) -> None:
        super().__init__(name, complaint)
        self.name, self.complaint = name, complaint

    def __str__(self) -> str:
        return f"{self.name} {self.complaint}"


class ModelChanged(SpecvizError):
    def __str__(self) -> str:
        return f"{self.args[0]} changed while it was in use. Start again."


class TokenExpired(SpecvizError):
    """The visitor's ZeroGPU token expired. The page can get a new one and retry."""


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, SpecvizError) else first_line(error)


def first_line(error: BaseException) -> str:
    """The first line of an exception's message, truncated, or its type's name if it has no message."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def quoted(value: object, limit: int = 80) -> str:
    """A user's value, escaped and truncated for use in a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listed(names: Sequence[object]) -> str:
    """The first few names from a user's file, quoted for use in a message."""
    return ", ".join(quoted(name, 30) for name in names[:8]) or "nothing"
