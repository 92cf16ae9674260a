"""Ways to say the same conversation to a chat template that is stricter than the API which logged it."""

import itertools
from collections.abc import Callable, Sequence

from specviz.conversation import Turn

Fit = Callable[[Sequence[Turn]], list[Turn]]


def short_ids(turns: Sequence[Turn]) -> list[Turn]:
    """Nine letters and digits for each call and its result, as Mistral's want. Results with no id go in order."""
    fitted, numbers = [], itertools.count(1)
    unanswered: dict[str, str] = {}  # the logged id, by the new one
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
    """Neighbours with one of these roles as one turn."""
    fitted: list[Turn] = []
    for role, group in itertools.groupby(turns, lambda turn: turn["role"]):
        neighbours = list(group)
        fitted += [_as_one(neighbours)] if role in roles else neighbours
    return fitted


def one_system_turn(turns: Sequence[Turn]) -> list[Turn]:
    return joined(sorted(turns, key=lambda turn: turn["role"] != "system"), ["system"])


def no_system_turn(turns: Sequence[Turn]) -> list[Turn]:
    """What it says goes ahead of the user's first message."""
    system, others = [t for t in turns if t["role"] == "system"], [t for t in turns if t["role"] != "system"]
    first = next(at for at, turn in enumerate(others) if turn["role"] == "user")
    others[first] = _as_one([*system, others[first]])
    return others


def one_call_a_turn(turns: Sequence[Turn]) -> list[Turn]:
    """Each followed by its result, as Llama 3's want."""
    fitted: list[Turn] = []
    waiting: list[Turn] = []  # last first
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
