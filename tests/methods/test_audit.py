import numpy as np
import pytest
from scipy import stats

from gammacert.criteria.criterion import Answer
from gammacert.errors import InputError
from gammacert.methods.audit import Audit
from gammacert.pipeline.queries import InputInfo
from gammacert.theory.axes import Box, Span
from gammacert.theory.intervals import Interval
from gammacert.theory.strata import strata_needed, stratified_draws

from truths import allowed

SPAN = Interval(0.5, 4)
SLACK = 1e-3


def audit(leads, dimensions=1, seed=0, **options):
    """`leads` gives class 0's lead at places in the unit box, alone or in a batch."""
    search = Audit(Box((Span("gamma", *SPAN),) * dimensions), **options).search(
        InputInfo(), np.random.default_rng(seed)
    )
    query, passes = next(search), 0
    try:
        while True:
            count = len(query.factors)
            assert SPAN.lower <= query.factors.min() and query.factors.max() <= SPAN.upper
            places = np.log2(2 * query.factors).reshape(count, -1) / 3
            lead = np.ones(count) if query.original else leads(places, query.alone)
            passes += count
            query = search.send(Answer((lead < 0).astype(int), abs(lead), np.full(count, SLACK)))
    except StopIteration as done:
        return done.value, passes


def failing(where):
    """Its margins lure the hunt to the middle, and the corners and factor 1 never fail."""

    def leads(places, alone):
        inner = ((places > 1e-9) & (places < 1 - 1e-9)).all(1) & ~np.isclose(places, 1 / 3).all(1)
        return np.where(where(places) & inner, -1, 1 + abs(places - 0.5).max(1))

    return leads


def scattered(places):
    return (places * [9973, 7919, 6007][: places.shape[1]]).sum(1) % 1 < 0.05


def in_a_corner(places):
    return (places > 1 - 0.05 ** (1 / places.shape[1])).all(1)


@pytest.mark.parametrize("dimensions", [1, 3])
@pytest.mark.parametrize("where", [scattered, in_a_corner])
def test_a_failing_set_at_the_tolerance_passes_no_more_often_than_alpha(
    where, dimensions, monkeypatch
):
    """Without the hunt, which would hide a fault in the draws by finding such a set itself."""
    monkeypatch.setattr("gammacert.methods.audit._HUNT_PASSES", 0)
    verdicts = [audit(failing(where), dimensions, seed, alpha=0.2)[0] for seed in range(400)]
    passed = sum(verdict.status == "passed" for verdict in verdicts)
    assert passed <= allowed(400, 0.2)
    if where is scattered:  # The worst case, at which the bound is tight.
        assert passed >= stats.binom.ppf(1e-4, 400, 0.95**32)


def test_at_the_defaults_a_scattered_set_at_the_tolerance_is_refuted():
    verdicts = [audit(failing(scattered), seed=seed)[0] for seed in range(200)]
    assert sum(verdict.status == "passed" for verdict in verdicts) <= allowed(200, 0.001)


@pytest.mark.parametrize(("tolerance", "count"), [(0.1, 66), (0.05, 135), (0.01, 688)])
def test_the_strata_are_the_fewest_that_reach_alpha(tolerance, count):
    assert (1 - tolerance) ** count <= 0.001 < (1 - tolerance) ** (count - 1)
    assert strata_needed(tolerance, 0.001) == count


@pytest.mark.parametrize("count", [1, 2, 7, 135])
def test_one_factor_has_one_draw_in_each_equal_part(count):
    draws = stratified_draws(count, 1, np.random.default_rng(0))
    assert sorted((draws[:, 0] * count).astype(int)) == list(range(count))


def test_the_draws_of_three_factors_are_uniform_on_the_box():
    rng = np.random.default_rng(0)
    draws = np.concatenate([stratified_draws(7, 3, rng) for _ in range(1000)])
    cells, _ = np.histogramdd(draws, 5, [(0, 1)] * 3)
    assert cells.sum() == 7000 and stats.chisquare(cells.ravel()).pvalue > 1e-3


def test_a_failure_at_a_corner_costs_a_few_passes():
    verdict, passes = audit(lambda places, alone: 0.99 - places[:, 0])
    assert (verdict.status, verdict.counterexample.factor, passes) == ("refuted", 4, 6)


def test_the_hunt_finds_a_sliver_at_the_thinnest_margin():
    """A sliver of 0.04% meets one of the draws in 5% of audits."""
    verdicts = [
        audit(lambda places, alone: 100 * abs(places[:, 0] - 0.7) - 0.02, seed=seed)[0]
        for seed in range(20)
    ]
    assert sum(verdict.status == "refuted" for verdict in verdicts) >= 18


def test_a_pass_has_no_interval_and_one_cost_with_or_without_near_ties():
    clear, cost = audit(lambda places, alone: np.ones(len(places)))
    thin, thin_cost = audit(lambda places, alone: np.where(places[:, 0] > 0.9, SLACK / 2, 1))
    assert (clear.status, clear.interval, thin.status) == ("passed", None, "passed")
    assert cost == thin_cost <= 210 and thin.least_margin == SLACK / 2


@pytest.mark.parametrize(
    ("least", "spread", "hunt"),
    [(1, 1, 0), (1, 3.9, 0), (1, 4.1, 66), (1, 0, 66), (1000, 0, 66), (1, SLACK, 66)],
)
def test_the_hunt_is_skipped_only_where_margins_vary_and_stay_wide(least, spread, hunt):
    """Margins that are equal, or differ only by a batch's noise, say nothing about a failure."""
    verdict, passes = audit(lambda places, alone: least + spread * places[:, 0])
    # The original twice, factor 1 and both ends, 135 draws, and the weakest draw again.
    assert (verdict.status, passes) == ("passed", 2 + 3 + 135 + 1 + hunt)


def noisy(batched, by_itself):
    """With these leads on a few strata in the middle of the range."""
    return lambda places, alone: np.where(
        abs(places[:, 0] - 0.6) < 0.015, by_itself if alone else batched, 1
    )


def test_a_near_tie_that_changes_only_alone_is_refuted():
    assert audit(noisy(SLACK / 2, -SLACK / 2))[0].status == "refuted"


@pytest.mark.parametrize("lead", [SLACK / 2, 1])
def test_a_change_that_shows_only_in_a_batch_is_no_counterexample(lead):
    verdict, _ = audit(noisy(-lead, lead))
    assert (verdict.status, verdict.least_margin) == ("passed", lead)


def test_where_batches_are_seen_to_mislead_every_draw_is_run_alone():
    def leads(places, alone):
        return np.where(abs(places[:, 0] - 0.2) < 0.01, -1, 1) if alone else 3 - places[:, 0]

    assert audit(leads)[0].status == "refuted"


def test_a_model_that_varies_even_alone_gets_no_verdict():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="same twice"):
        audit(lambda places, alone: 1 + rng.random(len(places)))


def test_an_exact_tie_does_not_pass():
    with pytest.raises(InputError, match="exactly tied"):
        audit(noisy(0, 0))
