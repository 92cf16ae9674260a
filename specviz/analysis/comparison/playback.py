"""Any drafter's race on any prompt as a `Run`: the real race if its steps were saved, or one rebuilt from the score."""

from dataclasses import replace

from specviz.analysis.comparison.replay import Replay
from specviz.record.comparison import Comparison
from specviz.record.run import UNKNOWN_ID, Copied, Lane, Outcome, Run, Step, Token
from specviz.record.scores import DIGITS, Answer, Score
from specviz.record.settings import SavedSettings
from specviz.settings import MAX_DRAFT_LENGTH, DraftLength


class Playback:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._answers = {answer.prompt: answer for answer in comparison.answers}
        self._scores = {(score.draft, score.prompt): score for score in comparison.scores}
        self._raced = {(r.draft, r.prompt, r.draft_length): r for r in comparison.results if r.draft and r.lane}
        self._plain = {(r.prompt, r.heat): r.lane for r in comparison.results if not r.draft}

    def race(self, draft: str, prompt: int, length: DraftLength) -> Run | None:
        result = self._raced.get((draft, prompt, length))
        if result and result.lane and (plain := self._plain.get((prompt, result.heat))):
            return self._run(draft, prompt, length, result.prompt_tokens, plain, result.lane)
        if self._comparison.served:  # there are no timings to play it back with
            return None
        answer, score = self._answers.get(prompt), self._scores.get((draft, prompt))
        if not answer or not answer.words or not score or length not in range(1, MAX_DRAFT_LENGTH + 1):
            return None
        lanes = _plain_lane(answer), self._speculative_lane(answer, score, int(length))
        for lane in lanes:
            lane.steps[0].target_seconds += answer.reading_seconds
        return replace(self._run(draft, prompt, length, answer.prompt_tokens, *lanes), reconstructed=True)

    def _run(self, draft: str, prompt: int, length: DraftLength, prompt_tokens: int, plain: Lane, ours: Lane) -> Run:
        comparison, candidate = self._comparison, self._comparison.candidate(draft)
        assert comparison.setup
        request = comparison.request(prompt).changed(draft=draft, draft_length=length)
        setup = replace(
            comparison.setup, drafter=candidate.drafter, draft_path=candidate.path, draft_bytes=candidate.weight_bytes
        )
        if comparison.busy:
            setup.idle_draft_costs, plain = candidate.idle_costs, replace(plain, busy=True)
        return Run(SavedSettings.of(request), setup, prompt_tokens, plain, ours)

    def _speculative_lane(self, answer: Answer, score: Score, length: int) -> Lane:
        passes, text = Replay(self._comparison, [answer], [score]).passes(length), _tokens(answer)
        misses = {start: Token(id, label, "rejected") for start, id, label in score.misses or []}
        for start, limit, *_ in score.exceptions or []:  # `misses` has the rejected token only for the longest draft
            if limit == length:
                misses[start] = Token(UNKNOWN_ID, "", "rejected")
        steps = []
        columns = (passes.position, passes.drafted, passes.accepted, passes.gained)
        for index, (start, drafted, accepted, gained) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            tokens = [replace(token, outcome="accepted") for token in text[start : start + accepted]]
            own: Outcome = "bonus" if drafted else "plain"
            if drafted > accepted:
                tokens.append(misses.get(start) or misses.get(start + accepted) or Token(UNKNOWN_ID, "", "rejected"))
                tokens += [Token(UNKNOWN_ID, "", "discarded") for _ in range(drafted - accepted - 1)]
                own = "correction"
            if gained > accepted:
                tokens.append(replace(text[start + accepted], outcome=own))
            steps.append(Step(tokens, float(passes.draft_seconds[index]), float(passes.target_seconds[index])))
            if drafted and score.copied and score.copied[start] != DIGITS[0]:
                steps[-1].copied = Copied()
        steps[0].draft_seconds += score.reading_seconds
        return Lane(
            steps,
            answer.stop_reason,
            [
                "This race was not run. It is reconstructed from the drafter's score: its times are predicted, and "
                "draft tokens that the score does not hold are blank."
            ],
        )


def race(comparison: Comparison, draft: str, prompt: int, length: DraftLength) -> Run | None:
    return Playback(comparison).race(draft, prompt, length)


def _tokens(answer: Answer) -> list[Token]:
    assert answer.words
    labels, pairs = dict(answer.words.labels), zip(answer.words.ids, answer.words.texts, strict=True)
    return [Token(id, text, "plain", labels.get(position)) for position, (id, text) in enumerate(pairs)]


def _plain_lane(answer: Answer) -> Lane:
    return Lane([Step([token], 0.0, answer.pass_seconds) for token in _tokens(answer)], answer.stop_reason)
