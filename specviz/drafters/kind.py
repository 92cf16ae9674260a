"""What every kind of drafter can tell. Kinds import no torch, so the page and the advice can ask them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

from specviz.drafters.serving import Serving
from specviz.settings import Loading

# Given all the tokens so far and a limit, returns up to that many guesses. Each call's tokens extend the last's,
# and a lower limit only cuts the same guesses short: that is what lets one replay score every draft length.
Guess = Callable[[list[int], int], list[int]]


class DrafterKind:
    name: str  # as users type it, and as files hold it
    title: str  # as it reads in a sentence
    source: str  # the class in `engine.drafters` that loads, runs and scores it
    model: str | None = None  # the Hub id or folder to load
    quantization: str | None = None  # of that model, where its name gives one
    learns = False  # from earlier answers

    def loading(self, asked: Loading) -> Loading:
        return replace(asked, draft_quantization=self.quantization or asked.draft_quantization)

    def serving(
        self, length: int, same_vocab_size: bool = True, same_tokenizer: bool = True, precision: str = "none"
    ) -> Serving:
        return Serving()


class ModelFree(DrafterKind, ABC):
    """Guesses from the tokens alone."""

    source = "model_free:ModelFreeSource"

    @abstractmethod
    def start(self) -> Guess:
        """A guesser for one lane."""
