import os
import re

import pytest

from specviz.conversation import Conversation
from specviz.record.traffic import Load
from specviz.traffic.workload import Workload

DOCUMENT = "The refund policy is long. " * 20
LOAD = Load([1, 2], rounds=2, prefix_cache=True)


def chat(*texts):
    roles = ["system", *["user", "assistant"] * 3]
    return Conversation.of(messages=[{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)])


def text_of(conversation):
    return "|".join(turn["content"] for turn in conversation.messages)


@pytest.mark.parametrize(
    ("listed", "shared"),
    [
        ([chat(DOCUMENT, "One?"), chat(DOCUMENT, "Two?")], f"{DOCUMENT}|"),
        ([chat(DOCUMENT, "Only this")], f"{DOCUMENT}|"),
        ([Conversation.asking(DOCUMENT + ask, raw=True) for ask in ("Say how long.", "Say why.")], DOCUMENT),
        ([chat("S", DOCUMENT, "Yes.", ask) for ask in ("Why?", "How?")], f"S|{DOCUMENT}|Yes.|"),
        ([chat("S", DOCUMENT), chat("S", DOCUMENT, "Yes.", "Why?")], f"S|{DOCUMENT}"),
        ([chat(f"{name} {DOCUMENT}", "Hi") for name in ("Mine.", "Yours.")], ""),
    ],
)
def test_what_prompts_share_stays_a_prefix_and_nothing_else_is_ever_sent_twice(listed, shared):
    requests = [text_of(each) for some in Workload.drawn(listed, LOAD).requests(tag_seed=1) for each in some]
    assert len(set(requests)) == len(requests) == 16 and all(text.startswith(shared) for text in requests)
    assert {re.sub(r"\[\d{6}] ", "", text) for text in requests} == set(map(text_of, listed))
    longest = max(len(os.path.commonprefix([a, b])) for a in requests for b in requests if a != b)  # noqa: RUF071
    assert longest <= len(shared) + len("|[12345")


def test_a_file_that_has_enough_prompts_has_none_sent_twice():
    workload = Workload.drawn([Conversation.asking(f"Prompt {n}") for n in range(100)], LOAD)
    assert sorted(number for _, numbers in workload.rounds for number in numbers) == list(range(16))
    assert max(int(each.prompt.split()[1]) for each in workload.conversations) > 90
