"""Try to falsify a sweep's bounds, on made-up scores whose true means are known.

All settings are nearly as bad as the worst, or else clearly better so that they retire. A bound
that is chosen or stopped wrongly then shows the most.
"""

from functools import cache

import numpy as np
import pytest

import gammacert
from gammacert.methods.sweep import RANDOM, Sweep
from gammacert.reports.run import Run
from gammacert.reports.sweeps import sweep_figures
from gammacert.runs import scores
from gammacert.runs.records import Record
from gammacert.runs.sweeping import staged
from gammacert.theory.means import early_stages, mean_lower_bound

from samples import brightness, flat

# At some truths the exact bound is wrong with a chance of just under 0.2, and sampling noise would
# then fail it. At these the chance is about 0.15.
UNITS, WORST, AVERAGE, TRIALS = 40, 0.5, 0.685, 2000


@pytest.fixture(autouse=True)
def _remembered_bounds(monkeypatch):
    """The bound does not depend on the scores' order, so few trials need a new one."""
    known = cache(lambda values, risk: mean_lower_bound(np.frombuffer(values), risk))
    monkeypatch.setattr(scores, "mean_lower_bound", lambda x, r: known(np.sort(x).tobytes(), r))


def trials(count, size, retires):
    """Yield the figures of sweeps over groups of this size, whose inputs all score the same."""
    run = gammacert.sweep(
        brightness,
        flat(10, 200),
        labels=[0, 1],
        vary={"gamma": (1, 2), "gain": (1, 2), "contrast": (1, 2)} if retires else {"gain": (1, 2)},
        steps=1,
        require=0.1,
        confidence=0.8,
        group=["a", "b"] if size > 1 else None,
    )
    manifest, grid, rng = run.manifest, run.grid, np.random.default_rng(size)
    manifest.data.inputs, manifest.stages = UNITS * size, early_stages(UNITS) if retires else []
    stages = np.searchsorted(manifest.stages, np.arange(UNITS), "right").tolist()
    truths = np.full(grid.columns.stop, 0.9)
    truths[RANDOM], truths[-1] = AVERAGE, WORST
    for _ in range(count):
        table, records = (rng.random((UNITS, len(truths))) < truths).astype(float).tolist(), []
        for stage, sweep in enumerate(staged(Sweep(grid), manifest, records)):
            for unit in (unit for unit in range(UNITS) if stages[unit] == stage):
                row = [None if at in sweep.retired else one for at, one in enumerate(table[unit])]
                group = str(unit) if size > 1 else None
                records += [Record("", "measured", 1, scores=row, stage=stage, group=group)] * size
        yield sweep_figures(Run(manifest, records))


def wrong_shares(figures):
    return np.mean([(one.worst.lower > WORST, one.average.lower > AVERAGE) for one in figures], 0)


@pytest.mark.parametrize("retires", [False, True])
@pytest.mark.parametrize("size", [1, 4])
def test_at_confidence_0_8_each_bound_is_wrong_in_at_most_a_fifth_of_trials(size, retires):
    figures = list(trials(TRIALS, size, retires))
    worst, average = wrong_shares(figures)
    print(f"wrong: worst {worst:.3f}, average {average:.3f}")
    assert 0 < worst <= 0.2 and 0 < average <= 0.2
    assert any(one.retired for one in figures) == retires


def test_the_trials_catch_a_bound_that_spends_twice_its_risk(monkeypatch):
    exact = scores._exact_bound
    monkeypatch.setattr(scores, "_exact_bound", lambda hits, n, risk: exact(hits, n, 2 * risk))
    assert min(wrong_shares(trials(400, 1, retires=False))) > 0.2


def test_the_trials_catch_a_bound_that_takes_a_groups_inputs_as_independent(monkeypatch):
    monkeypatch.setattr(scores, "readings_of", lambda records: [np.arange(len(records))])
    assert min(wrong_shares(trials(300, 25, retires=False))) > 0.2
