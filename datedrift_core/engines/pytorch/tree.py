"""The prefix tree of a set of prompts, as a depth-first walk.

In depth-first order, all that a prompt shares with any earlier prompt it also shares with the one just before it. So
the walk computes each node of the tree once, and needs to remember only the previous prompt.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Prompt = tuple[int, ...]
READS_PER_ROW = 8  # a batch reads at most so many tokens for each prompt that it may hold, which bounds its logits


class Branch(NamedTuple):
    number: int  # the prompt's place among those given
    prompt: Prompt
    start: int  # the tokens before this one are those of the previous branch
    reads: int = 1  # the outputs of so many of the last tokens are wanted


def walk(prompts: Sequence[Prompt], reads: Sequence[int] | None = None) -> Iterator[Branch]:
    previous: Prompt = ()
    for number in _depth_first(prompts):
        prompt = prompts[number]
        read = reads[number] if reads else 1
        # A token whose output is read is always computed.
        yield Branch(number, prompt, shared_length(previous, prompt[:-read]), read)
        previous = prompt


def pack(branches: Iterable[Branch], tokens: int, prompts: int) -> Iterator[list[Branch]]:
    """Runs of branches within the limits, `tokens` counting new ones only. A longer branch goes alone."""
    batch: list[Branch] = []
    size = reads = 0
    for branch in branches:
        new = len(branch.prompt) - branch.start
        if batch and (size + new > tokens or len(batch) == prompts or reads + branch.reads > READS_PER_ROW * prompts):
            yield batch
            batch = []
            size = reads = 0
        batch.append(branch)
        size += new
        reads += branch.reads
    if batch:
        yield batch


def best_prefix(branches: Iterable[Branch], longest: int) -> tuple[int, int]:
    """The one length of prefix whose sharing saves the most tokens, and how many. 0 if it is too short to pay."""
    starts = sorted((branch.start for branch in branches), reverse=True)
    sharers, length = max(enumerate(starts, 1), key=math.prod)
    return (length, sharers * length) if 4 * length >= longest else (0, 0)


def _depth_first(prompts: Sequence[Prompt]) -> Iterator[int]:
    """Siblings keep the order given. Sorting would share as much, but then no reordering could change a batch."""
    stack = [list(range(len(prompts)))] if prompts else []
    while stack:
        numbers = stack.pop()
        group = [prompts[number] for number in numbers]
        first = min(group)
        last = max(group)
        if first == last:
            yield from numbers
            continue
        depth = shared_length(first, last)
        children: dict[Prompt, list[int]] = {}
        for number in numbers:
            children.setdefault(prompts[number][depth : depth + 1], []).append(number)
        stack.extend(reversed(children.values()))


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    most = min(len(one), len(other))
    return next((i for i in range(most) if one[i] != other[i]), most)
