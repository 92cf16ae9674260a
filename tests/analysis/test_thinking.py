"""A result whose answers end inside a reasoning model's preamble says so."""

import pytest
import written
from made_up import scored

from specviz.analysis.comparison.report import report
from specviz.analysis.run.verdict import verdict
from specviz.record.scores import Words

CASES = [
    ("assistant\n", ["<think>", "Hmm"], True),
    ("assistant\n", ["\n<", "think", ">", "Hmm"], True),
    ("assistant\n<think>\n", ["Hmm", "so"], True),
    ("assistant\n<think>\n", ["Hmm", "</think>", "Yes"], False),
    ("assistant\n<think>\n\n</think>\n\n", ["Yes", "so"], False),
    ("user\nWhat is <think>?\nassistant\n", ["A", "<think>", "tag"], False),
    ("<|turn>model\n", ["<|channel>", "thought", "\nHmm"], True),
    ("<|turn>model\n<|channel>thought\n", ["Hmm"], True),
    ("<|turn>model\n", ["<|channel>", "thought", "Hmm", "<channel|>", "Yes"], False),
    ("<|turn>model\n<|channel>thought\n<channel|>", ["Yes"], False),
    ("<|start|>assistant", ["<|channel|>", "analysis", "<|message|>", "Hmm"], True),
    ("<|start|>assistant", ["<|channel|>", "analysis", "<|message|>", "Hmm", "<|end|>"], False),
    ("[/INST]", ["[THINK]", "Hmm"], True),
]


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize(("prompt", "pieces", "said"), CASES)
def test_a_race_says_so(prompt, pieces, said, special):
    tokens = [written.token("", label=p) if special and p.endswith(">") else written.token(p) for p in pieces]
    run = written.run(*([token] for token in tokens))
    run.rendered_prompt = prompt
    assert ("still thinking" in " ".join(verdict(run).notes)) == said


def test_a_comparison_says_so_first_and_counts_them():
    comparison = scored({"only": ["11"] * 3})
    comparison.answers[0].words = Words([1, 2], ["", "Hmm"], [(0, "<think>")])
    comparison.answers[1].words = Words([1, 2], ["<think>", "</think>"], [])
    comparison.answers[2].thinking = True  # its template opened the tag
    figures = report(comparison)
    assert figures["thinking"] == [0, 2]
    assert figures["caveats"][0].startswith("2 of 3 answers ended while the model was still thinking")
