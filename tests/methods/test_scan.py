import numpy as np
import pytest

from gammacert.errors import UsageError
from gammacert.methods.scan import Scan
from gammacert.theory.distributions import rayleigh
from gammacert.theory.intervals import Interval

from truths import label_map, settle

TRUTH = label_map(np.log([0.435, 1.105, 1.205, 3.005]), [2, 0, 1, 0, 2])


def test_the_interval_ends_at_the_last_step_that_kept_the_answer():
    verdict, _ = settle(Scan(), TRUTH)
    assert (verdict.status, verdict.interval) == ("observed", (0.44, 1.1))


def test_a_change_inside_the_range_refutes_it():
    verdict, _ = settle(Scan(Interval(0.4, 2)), TRUTH)
    found = verdict.counterexample
    assert (verdict.status, found.factor, found.prediction) == ("refuted", 1.11, 1)


def test_ends_between_steps_are_tried_themselves():
    assert settle(Scan(Interval(0.436, 1.104)), TRUTH)[0].interval == (0.436, 1.104)
    assert settle(Scan(Interval(0.436, 1.106)), TRUTH)[0].counterexample.factor == 1.106


def test_the_smoothed_model_changes_where_the_median_meets_the_border():
    truth = label_map(np.log([0.1, 1.1, 1.1001]), [2, 0, 1, 0])
    verdict, passes = settle(Scan(distribution=rayleigh()), truth)
    assert verdict.interval == pytest.approx((0.1, 10), abs=0.011)
    assert passes == 600


@pytest.mark.parametrize("step", [0, -1, 1e-12, float("nan")])
def test_an_unusable_step_is_refused(step):
    with pytest.raises(UsageError, match="step must be at least"):
        Scan(step=step).check()
