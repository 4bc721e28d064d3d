"""The bound on a mean score, against distributions whose mean is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gammacert.theory.means import early_stages, mean_lower_bound, stage_risks

SCORES = st.lists(st.floats(0, 1), min_size=1, max_size=40).map(np.array)


def chance_of_a_wrong_bound(bound, low, high, share, count):
    """It is exact, for scores that are `high` with probability `share` and otherwise `low`."""
    truth, highs = low + share * (high - low), np.arange(count + 1)
    wrong = [bound(np.repeat([high, low], [k, count - k])) > truth for k in highs]
    return stats.binom.pmf(highs, count, share) @ wrong


def worst_chance(bound):
    return max(
        chance_of_a_wrong_bound(bound, low, high, share, count)
        for low, high in ((0, 1), (0, 0.9), (0.5, 0.6))
        for share in (0.1, 0.5, 0.9, 0.97)
        for count in (1, 7, 40)
    )


def test_the_bound_is_wrong_no_more_often_than_its_risk():
    assert 0 < worst_chance(lambda scores: mean_lower_bound(scores, 0.2)) <= 0.2


def test_that_check_catches_a_bound_from_the_standard_error():
    def normal(scores):
        return scores.mean() - stats.norm.isf(0.2) * scores.std() / np.sqrt(len(scores))

    assert worst_chance(normal) > 0.2


def test_it_is_far_tighter_than_hoeffding_on_scores_that_vary_little():
    scores = np.random.default_rng(0).beta(18, 2, 500)
    assert scores.mean() - mean_lower_bound(scores, 0.05) < np.sqrt(np.log(20) / 1000) / 3


@given(SCORES, st.floats(0.001, 0.5), st.randoms())
def test_it_is_below_the_mean_in_any_order_and_falls_with_the_risk(scores, risk, random):
    bound, shuffled = mean_lower_bound(scores, risk), random.sample(list(scores), len(scores))
    assert 0 <= mean_lower_bound(scores, risk / 2) <= bound <= scores.mean()
    assert mean_lower_bound(np.array(shuffled), risk) == bound


@given(st.integers(1, 10**7), st.floats(0.001, 0.5))
def test_the_stages_spend_the_risk_once(units, risk):
    sizes = early_stages(units)
    assert all(size < units for size in sizes)
    risks = stage_risks(len(sizes), risk)
    assert len(risks) == len(sizes) + 1 and sum(risks) == pytest.approx(risk)
