"""An error names options in the form of the interface that it is shown in."""

import ast
import pickle
import re
from pathlib import Path

import gammacert
from gammacert.errors import Mention, UsageError, with_flags
from gammacert.options import OPTIONS

OF_OTHER_COMMANDS = {"max_worse", "no_pictures"}


def test_an_error_carries_its_options_and_leaves_other_text_alone():
    error = UsageError("--odd.png fails. Give `--range -1EV 2`, `--from-run` or `--sample N`.")
    assert error.mentions[0] == Mention("range", ("-1EV", "2"))
    assert str(error) == "--odd.png fails. Give range=('-1EV', 2), `from_run` or sample=N."
    assert (
        with_flags(error.message) == "--odd.png fails. Give --range -1EV 2, --from or --sample N."
    )
    assert pickle.loads(pickle.dumps(error)).message == error.message


def test_every_option_that_an_error_names_is_marked_and_exists():
    wrong = []
    for path in Path(gammacert.__file__).parent.rglob("*.py"):
        raised = (
            one for one in ast.walk(ast.parse(path.read_text())) if isinstance(one, ast.Raise)
        )
        for text in map(ast.unparse, raised if path.parent.name != "cli" else ()):
            marked = {name.replace("-", "_") for name in re.findall(r"`--([a-z][a-z-]*)", text)}
            wrong += [(path.name, name) for name in marked - {*OPTIONS, *OF_OTHER_COMMANDS}]
            wrong += [
                (path.name, bare) for bare in re.findall(r"--[a-z]+", re.sub("`.*?`", "", text))
            ]
    assert not wrong
