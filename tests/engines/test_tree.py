from hypothesis import given, settings
from hypothesis import strategies as st

from datedrift_core.engines.pytorch.tree import pack, walk

PROMPTS = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple), max_size=12)


@settings(derandomize=True, database=None, deadline=None)
@given(PROMPTS)
def test_a_walk_rebuilds_every_prompt_and_repeats_only_last_tokens(prompts):
    path, seen = (), set()
    branches = list(walk(prompts))
    for number, prompt, start, _ in branches:
        path = path[:start] + prompt[start:]
        assert path == prompts[number]
        assert start < len(prompt)
        nodes = [prompt[: end + 1] for end in range(start, len(prompt))]
        assert seen.isdisjoint(nodes[:-1])
        seen.update(nodes)
    assert sorted(branch.number for branch in branches) == list(range(len(prompts)))


@settings(derandomize=True, database=None, deadline=None)
@given(PROMPTS, st.integers(1, 9), st.integers(1, 4))
def test_batches_keep_the_order_and_the_limits(prompts, tokens, rows):
    batches = list(pack(walk(prompts), tokens, rows))
    assert [branch for batch in batches for branch in batch] == list(walk(prompts))
    for batch in batches:
        assert 1 <= len(batch) <= rows
        assert len(batch) == 1 or sum(len(prompt) - start for _, prompt, start, _ in batch) <= tokens


def test_another_order_of_requests_gives_another_order_of_work():
    prompts = [(1, 5, 1), (1, 2), (1, 5, 0)]
    assert [branch.prompt for branch in walk(prompts)] == [(1, 5, 1), (1, 5, 0), (1, 2)]
    assert [branch.prompt for branch in walk(prompts[1:] + prompts[:1])] == [(1, 2), (1, 5, 0), (1, 5, 1)]
