import inspect
import re

import pytest

import gammacert

from samples import brightness, flat, project, run

FUNCTIONS = [name for name in gammacert.__all__ if inspect.isfunction(getattr(gammacert, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_types_and_describes_every_parameter(name):
    function = getattr(gammacert, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert re.search(rf"^ +{parameter.name}: \S", function.__doc__, re.M), parameter.name
    assert "Returns:" in function.__doc__ and " --" not in function.__doc__
    # The demo downloads a model, and is run with the manual's examples.
    assert ">>>" in function.__doc__ or name == "demo"


def test_a_mistyped_keyword_gets_the_nearest_one():
    with pytest.raises(TypeError, match=r"no keyword 'distrbution'.*'distribution'"):
        gammacert.certify(brightness, flat(9), distrbution="weibull")
    with pytest.raises(TypeError, match=r"Smoothed\(\) takes no keyword 'form_run'.*'from_run'"):
        gammacert.Smoothed(brightness, form_run="run")


def test_python_is_told_of_keywords_and_the_command_of_flags(tmp_path):
    with pytest.raises(gammacert.UsageError, match=r"for instance, range=\(0.8, 1.25\)\.$"):
        gammacert.prove(brightness, flat(9))
    assert "for instance, --range 0.8 1.25." in run("prove", *project(tmp_path)).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"passes": 1.5}, "`passes` cannot be 1.5"),
        ({"stage": "late"}, "'original' or 'resized'"),
        ({"range": 2}, "A range is two factors"),
        ({"workers": 0}, "`workers` must be at least 1"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(options, message):
    with pytest.raises(gammacert.UsageError, match=message):
        gammacert.certify(brightness, flat(9), **options)


def test_a_remedy_in_python_has_its_value_and_a_gate_points_to_meets():
    with pytest.raises(gammacert.UsageError, match="task='segmentation'"):
        gammacert.scan(lambda batch: batch, flat(9))
    with pytest.raises(gammacert.UsageError, match="transform='exposure'"):
        gammacert.scan(brightness, flat(9), range=("-1EV", "1EV"))
    with pytest.raises(TypeError, match=r"results\.meets"):
        gammacert.audit(brightness, flat(9), require=0.9)
