"""Rewrites of a conversation, for chat templates that are stricter than the API that logged it."""

import itertools
from collections.abc import Callable, Sequence

from specviz.conversation import Turn

Fit = Callable[[Sequence[Turn]], list[Turn]]


def short_ids(turns: Sequence[Turn]) -> list[Turn]:
    """Gives tool calls the nine-character ids that Mistral's templates require. Results with no id match in order."""
    fitted, numbers = [], itertools.count(1)
    unanswered: dict[str, str] = {}  # new id -> logged id
    for turn in turns:
        if "tool_calls" in turn:
            calls = [{**call, "id": f"call{next(numbers):05}"} for call in turn["tool_calls"]]
            unanswered = {new["id"]: old.get("id") for new, old in zip(calls, turn["tool_calls"], strict=True)}
            turn = {**turn, "tool_calls": calls}
        elif turn["role"] == "tool":
            same = (new for new, old in unanswered.items() if old == turn.get("tool_call_id"))
            new = next(itertools.chain(same, unanswered), None) or f"call{next(numbers):05}"
            unanswered.pop(new, None)
            turn = {**turn, "tool_call_id": new}
        fitted.append(turn)
    return fitted


def joined(turns: Sequence[Turn], roles: Sequence[str] = ("system", "user", "assistant")) -> list[Turn]:
    """Merges consecutive turns that have the same role, for the given roles."""
    fitted: list[Turn] = []
    for role, group in itertools.groupby(turns, lambda turn: turn["role"]):
        neighbours = list(group)
        fitted += [_as_one(neighbours)] if role in roles else neighbours
    return fitted


def one_system_turn(turns: Sequence[Turn]) -> list[Turn]:
    return joined(sorted(turns, key=lambda turn: turn["role"] != "system"), ["system"])


def no_system_turn(turns: Sequence[Turn]) -> list[Turn]:
    """Moves the system prompt to the start of the first user message."""
    system, others = [t for t in turns if t["role"] == "system"], [t for t in turns if t["role"] != "system"]
    first = next(at for at, turn in enumerate(others) if turn["role"] == "user")
    others[first] = _as_one([*system, others[first]])
    return others


def one_call_a_turn(turns: Sequence[Turn]) -> list[Turn]:
    """Gives each tool call its own turn, followed by its result, as Llama 3's templates require."""
    fitted: list[Turn] = []
    waiting: list[Turn] = []  # calls that have no result yet, in reverse order
    for turn in turns:
        if turn["role"] != "tool":
            fitted += reversed(waiting)
            alone = [{"role": "assistant", "content": "", "tool_calls": [call]} for call in turn.get("tool_calls", [])]
            waiting = [{**turn, "tool_calls": turn["tool_calls"][:1]}, *alone[1:]][::-1] if alone else []
            fitted += [] if alone else [turn]
        else:
            ids = [each["tool_calls"][0].get("id") for each in reversed(waiting)]
            at = ids.index(turn.get("tool_call_id")) if turn.get("tool_call_id") in ids else 0
            fitted += [waiting.pop(-1 - at), turn] if waiting else [turn]
    return fitted + waiting[::-1]


def _as_one(turns: list[Turn]) -> Turn:
    one = {name: held for turn in turns for name, held in turn.items()}
    for name in one.keys() & {"content", "reasoning_content"}:
        one[name] = "\n\n".join(turn[name] for turn in turns if turn.get(name))
    if "tool_calls" in one:
        one["tool_calls"] = [call for turn in turns for call in turn.get("tool_calls", [])]
    return one
