"""Options from a TOML file."""

import json

import pytest

import gammacert
from gammacert import UsageError

from samples import brightness, flat, project, run

VERBS = ["sweep", "audit", "scan", "prove", "certify", "predict"]


@pytest.fixture
def config(tmp_path):
    def write(*lines):
        (path := tmp_path / "test.toml").write_text("\n".join(lines))
        return path

    return write


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_reads_its_options_from_a_file_and_the_command_line_wins(verb, config, tmp_path):
    model, data = project(tmp_path)
    span = "" if verb == "predict" else "range = [0.99, 1.01]"
    path = config(f"model = '{model}'", f"data = '{data}'", "seed = 7", "sample = 3", span)
    listed = json.loads(run(verb, "--config", path, "--json").stdout)
    assert (listed["command"], listed["seed"], listed["inputs"]) == (verb, 7, 3)
    assert listed["range"] == ([0.99, 1.01] if span else None)
    given = json.loads(run(verb, "--config", path, "--seed", 0, "--json").stdout)
    assert (given["seed"], given["inputs"]) == (0, 3)


@pytest.mark.parametrize("verb", VERBS)
def test_in_python_a_keyword_wins(verb, config):
    path = config("seed = 7", "limit = 2", "" if verb == "predict" else "range = [0.99, 1.01]")
    summary = getattr(gammacert, verb)(brightness, flat(5, 6, 250), config=path, seed=8).summary()
    assert (summary["seed"], summary["inputs"]) == (8, 2)


def test_a_file_can_hold_the_gate(config, tmp_path):
    """Of the four images, the dim and the pale one change their answers on this range."""
    words = ("audit", *project(tmp_path), "--config")
    path = config("require = 0.6", "vary = {gamma = [0.5, 2]}")
    assert [run(*words, path, *more).exit_code for more in ((), ("--require", 0.5))] == [1, 0]
    assert run(*words, config("require-each = 0.6", "range = [0.5, 2]")).exit_code == 1


def test_an_option_displaces_those_in_the_file_that_exclude_it(config):
    path = config("vary = ['gain=0.5:2', 'gamma=0.5:2']", "limit = 1")
    results = gammacert.audit(brightness, flat(5, 6, 250), config=path, range=(0.9, 1.1), sample=2)
    summary = results.summary()
    assert (summary["vary"], tuple(summary["range"]), summary["inputs"]) == (None, (0.9, 1.1), 2)
    path = config("transform = 'gain'", "range = [0.5, 2]")
    results = gammacert.audit(brightness, flat(5), config=path, vary={"gamma": (0.9, 1.1)})
    assert list(results.summary()["vary"]) == ["gamma"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tolerence = 0.1", "tolerence, which is no option. The nearest is tolerance."),
        ("steps = 2", "steps, which audit does not take"),
        ("config = 'other.toml'", "config, which audit does not take"),
        ("tolerance = 'low'", "--tolerance cannot be low"),
        ("batch_size = 0", "--batch-size must be at least 1"),
        ("require = false", "require cannot be False"),
        ("out = 3", "out cannot be 3"),
        ("weights = [1]", "weights cannot be [1]"),
        ("classes = 2", "classes cannot be 2"),
        ("by = 1.5", "by cannot be 1.5"),
        ("seed =", "is not TOML in UTF-8"),
    ],
)
def test_a_mistake_in_the_file_is_named(line, message, config, tmp_path):
    done = run("audit", *project(tmp_path), "--range", 0.9, 1.1, "--config", config(line))
    assert (done.exit_code, done.stdout) == (2, "") and message in done.stderr


def test_a_missing_file_or_argument_is_named(config, tmp_path):
    with pytest.raises(UsageError, match=r"absent\.toml cannot be read: .*path of a TOML file"):
        gammacert.audit(brightness, flat(5), config=tmp_path / "absent.toml")
    done = run("audit", project(tmp_path)[0], "--config", config("range = [0.9, 1.1]"))
    assert done.exit_code == 2 and "needs its DATA" in done.stderr
