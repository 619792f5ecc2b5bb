"""What a sweep asks of a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from datedrift_core.tasks.item import Item


@dataclass(frozen=True)
class Grade:
    prediction: str | None  # a letter or a number; None for code and translation, whose text is never copied here
    answer: str | None
    score: float
    parsed: bool  # False when the output holds no answer at all, which is counted apart from a wrong one
    bleu_stats: list[int] | None = None
    chrf_stats: list[int] | None = None


class Continuation(NamedTuple):
    """An option that is scored by its text."""

    lead: str  # follows the prompt, and is not scored
    text: str
    length: int = 1  # the text's log-probability is divided by this


class Kind(ABC):
    generates = True
    max_tokens = 512
    instruction = ""

    def ask(self, item: Item, instruction: str | None = None) -> str:
        """The user's message. `instruction` replaces the default sentence; an empty one removes it."""
        sentence = self.instruction if instruction is None else instruction
        return f"{sentence}\n\n{self.pose(item)}" if sentence else self.pose(item)

    def prefill(self, item: Item) -> str:
        """How the assistant's turn starts. Never with a space at its end, which templates trim."""
        return ""

    def continuations(self, item: Item) -> list[Continuation]:
        """One for each option, where options are scored by their text."""
        return []

    def check_ready(self, unsafe_code: bool = False) -> None:  # noqa: B027
        """Raise InputError now if answers could not be graded later."""

    @abstractmethod
    def pose(self, item: Item) -> str:
        """The item as it stands below the instruction."""

    @abstractmethod
    def example_answer(self, item: Item) -> str:
        """The assistant's whole turn when the item is a worked example."""

    @abstractmethod
    def grade(self, items: Sequence[Item], outputs: Sequence[str], *, unsafe_code: bool = False) -> list[Grade]:
        """One grade for each item and the output beside it. An output may leave out the prefill."""
