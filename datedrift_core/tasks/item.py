"""What every source of questions is read into, and what a sweep asks of a kind of task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from datedrift_core.errors import InputError
from datedrift_core.keys import digest
from datedrift_core.tasks.layout import Layout

KindName = str  # a key of `kinds.KINDS`


@dataclass(frozen=True)
class Item:
    id: str
    question: str  # for code, the function's stub; for translation, the source segment
    answer: int | str  # an option's 0-based index, a number as text, a reference solution or a reference translation
    options: tuple[str, ...] = ()
    subject: str = ""
    #: number: `solution` (the worked steps, if any); code: `test`, `entry_point`; translation: `source_language`,
    #: `target_language` (ISO 639-1 codes, or names).
    extra: Mapping[str, str] = field(default_factory=dict)
    #: What it was read from, where a prompt or a scorer of the user's needs that.
    row: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class ItemSet:
    name: str
    kind: KindName
    items: tuple[Item, ...]
    examples: tuple[Item, ...] = ()  # the dev split, where the source has one
    gated: bool = False  # its authors ask that the text is not shown, so it is never stored or published
    #: For questions about today's date: the right option on a given day. Their text is the same on every day.
    answer_on: Callable[[Item, date], int] | None = None


def item_digest(item: Item) -> str:
    return digest(item.question, item.options, item.answer, dict(item.extra))


class Chat(NamedTuple):
    """An item as messages, before the date goes in."""

    system: str
    turns: tuple[tuple[str, str], ...]  # worked examples
    question: str
    prefill: str = ""  # how the answer starts
    gap: str = "\n"  # between `system` and a line that is put before it

    def messages(self) -> list[dict[str, str]]:
        texts = [*(text for turn in self.turns for text in turn), self.question]
        said = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        return [{"role": "system", "content": self.system}, *said] if self.system else said

    def with_messages(self, messages: Sequence[Mapping[str, str]]) -> "Chat":
        roles, texts = [each["role"] for each in messages], [str(each["content"]) for each in messages]
        start = roles.count("system")
        if roles[start:] != ["user", "assistant"] * ((len(roles) - start) // 2) + ["user"]:
            raise InputError(f"system messages come first, then user and assistant in turn up to a user's, not {roles}")
        turns = tuple(zip(texts[start:-1:2], texts[start + 1 :: 2], strict=True))
        return self._replace(system="\n".join(texts[:start]), turns=turns, question=texts[-1])


@dataclass(frozen=True)
class Grade:
    prediction: str | None  # a letter or a number; None for code and translation, whose text is never copied here
    answer: str | None
    score: float
    parsed: bool  # False when the output holds no answer at all, which is counted apart from a wrong one
    bleu_stats: list[int] | None = None
    chrf_stats: list[int] | None = None


#: In a question, the place of the part that differs from option to option.
OPTION = "{the option}"


class Continuation(NamedTuple):
    """An option that is scored by its text."""

    lead: str  # follows the prompt, and is not scored
    text: str
    length: int = 1  # the text's log-probability is divided by this
    option: str = ""  # what stands for `OPTION`


class Kind:
    """A new kind needs `grade_one`. The rest defaults to a column of questions and one of written answers."""

    generates = True
    by_text = False  # whether it is scored by the likelihood of its `continuations`
    picks_option = True  # whether the likeliest of these decides the score
    max_tokens = 512
    instruction = ""
    answer_start = ""  # never with a space at its end, which templates trim
    reasoned: "Kind | None" = None  # what it is under `reasoning: cot`, where that differs
    stop_text: tuple[str, ...] = ()
    decoding: Mapping[str, Any] = {}  # temperature, top_p and top_k, where the task itself asks for sampling
    own_scorer = False  # it may have changed since the last sweep, so stored answers are graded again

    def read(self, layout: Layout) -> list[Item]:
        """One item for each row. Ids, subjects and passages are added afterwards."""
        return [Item("", *row) for row in zip(layout.texts("question"), layout.texts("answer"), strict=True)]

    def ask(self, item: Item, instruction: str | None = None) -> str:
        """The user's message. `instruction` replaces the default sentence; an empty one removes it."""
        sentence = self.instruction if instruction is None else instruction
        return f"{sentence}\n\n{self.pose(item)}" if sentence else self.pose(item)

    def pose(self, item: Item) -> str:
        """The item as it stands below the instruction."""
        return f"Question: {item.question}"

    def prefill(self, item: Item) -> str:
        """How the assistant's turn starts."""
        return self.answer_start

    def example_answer(self, item: Item) -> str:
        """The assistant's whole turn when the item is a worked example."""
        return f"{self.prefill(item)} {item.answer}".lstrip()

    def continuations(self, item: Item) -> list[Continuation]:
        """One for each option, where options are scored by their text."""
        return []

    def score_texts(self, item: Item, likelihoods: Sequence[tuple[float, bool]]) -> float:
        """Where no option is picked: the score, from each text's log-probability and whether it is the greedy one."""
        raise NotImplementedError

    def check_ready(self, unsafe_code: bool = False) -> None:
        """Raise InputError now if answers could not be graded later."""

    def grade(self, items: Sequence[Item], outputs: Sequence[str], *, unsafe_code: bool = False) -> list[Grade]:
        """One grade for each item and the output beside it. An output may leave out the prefill."""
        return [self.grade_one(item, output) for item, output in zip(items, outputs, strict=True)]

    def grade_one(self, item: Item, output: str) -> Grade:
        raise NotImplementedError
