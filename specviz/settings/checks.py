"""Range checks on what a user typed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from specviz.errors import SettingError, SpecvizError, quoted


def whole_or_text(text: str) -> int | str:
    """Parses an integer. Other text is returned unchanged, for the range check to reject."""
    try:
        return int(text)
    except ValueError:
        return text


@dataclass(frozen=True)
class Whole:
    low: int
    high: int
    besides: object = ...  # one other allowed value, such as "auto"

    def check(self, name: str, value: object) -> None:
        if value != self.besides and (type(value) is not int or not self.low <= value <= self.high):
            other = f', or "{self.besides}"' if isinstance(self.besides, str) else ""
            raise _refused(name, value, f"a whole number from {self.low} to {self.high:,}{other}")


@dataclass(frozen=True)
class Number:
    high: float
    zero_allowed: bool = False
    step: float = 0.1  # of the form's number input

    def check(self, name: str, value: object) -> None:
        number = value if isinstance(value, int | float) and not isinstance(value, bool) else math.nan
        if not (0 < number <= self.high or (self.zero_allowed and number == 0)):
            low = "from 0 to" if self.zero_allowed else "above 0 and at most"
            raise _refused(name, value, f"a number {low} {self.high}")


@dataclass(frozen=True)
class Choice:
    choices: Sequence[str]

    def check(self, name: str, value: object) -> None:
        if value not in self.choices:
            raise _refused(name, value, f"one of {', '.join(self.choices)}")


class Switch:
    def check(self, name: str, value: object) -> None:
        if not isinstance(value, bool):
            raise _refused(name, value, "true or false")


@dataclass(frozen=True)
class Text:
    limit: int

    def check(self, name: str, value: object) -> None:
        check_text(name, value, self.limit)


Range = Whole | Number | Choice | Switch | Text


def check_text(name: str, value: object, limit: int) -> None:
    if value is not None and not isinstance(value, str):
        raise SpecvizError(f"The {name} must be text, not {quoted(value)}.")
    if value is None or not value.strip():
        raise SpecvizError(f"The {name} is empty.")
    if len(value) > limit:
        raise SpecvizError(f"The {name} is too long: {len(value):,} characters, and the limit is {limit:,}.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise SpecvizError(f"The {name} is not valid Unicode at character {error.start + 1}.") from None


def _refused(name: str, value: object, wanted: str) -> SettingError:
    empty = value is None or (isinstance(value, str) and not value.strip())
    return SettingError(name, "cannot be left empty." if empty else f"must be {wanted}, not {quoted(value)}.")
