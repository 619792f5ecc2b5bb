import math

import pytest
import torch
from scipy import stats
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from datedrift_core.engines import Sampling
from datedrift_core.engines.pytorch.sampling import choose, gumbel

DRAWS = 6000
LOGITS = torch.tensor([[0.3, 2.0, -1.0, 1.2, -torch.inf, 0.0, 1.6, -0.4, 0.8]])


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "varied"),
    [
        (1.0, 0, 1.0, "stream"),
        (1.0, 0, 1.0, "position"),
        (0.6, 0, 0.9, "stream"),
        (1.5, 4, 1.0, "stream"),
        (2.0, 6, 0.7, "position"),
        (1.0, 99, 1.0, "stream"),
    ],
)
def test_draws_follow_the_softmax_that_transformers_would_sample(temperature, top_k, top_p, varied):
    scores = LOGITS
    for warper in (TemperatureLogitsWarper(temperature), TopKLogitsWarper(top_k or 9), TopPLogitsWarper(top_p)):
        scores = warper(None, scores)
    expected = scores[0].double().softmax(-1)
    keys = (range(DRAWS), [7] * DRAWS) if varied == "stream" else ([7] * DRAWS, range(DRAWS))
    given = (LOGITS.repeat(DRAWS, 1), *torch.tensor(keys), Sampling(1, (), temperature, top_p, top_k))
    drawn = choose(*given)
    assert choose(*given, sort=True).equal(drawn)
    counts = drawn.bincount(minlength=9)
    assert (counts > 0).tolist() == (expected > 0).tolist()
    assert stats.chisquare(counts[expected > 0], DRAWS * expected[expected > 0]).pvalue > 0.001


@pytest.mark.parametrize("sampling", [Sampling(1, ()), Sampling(1, (), 1.0, top_p=0.0), Sampling(1, (), 1.0, top_k=1)])
def test_the_narrowest_settings_are_greedy(sampling):
    for sort in (False, True):
        assert choose(LOGITS.repeat(50, 1), torch.arange(50), torch.arange(50), sampling, sort).tolist() == [1] * 50


def test_noise_is_splitmix64_in_plain_integers():
    """Stored runs were sampled with exactly this noise, so a change would mix two streams in a resumed run."""
    step = 0x9E3779B97F4A7C15

    def mix(z):
        z %= 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    assert mix(step) == 0xE220A8397B1DCDAF  # the generator's first output from seed 0
    for stream, position in [(0, 0), (2**63 - 1, 511)]:
        key = mix(mix(stream) + (position + 1) * step)
        uniform = [mix(key + (token + 1) * step) % 2**63 / 2**63 for token in range(20)]
        expected = [-math.log(-math.log1p(-u)) for u in uniform]
        assert gumbel(*torch.tensor([[stream], [position]]), 20)[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_noise_is_gumbel_and_unrelated_between_neighbouring_keys():
    noise = gumbel(*torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]]), 100_000)
    assert stats.kstest(noise.flatten(), "gumbel_r").pvalue > 0.001
    together = torch.cat([noise[:, 1:], noise[:, :-1]])
    assert (together.corrcoef() - torch.eye(8)).abs().max() < 0.015
