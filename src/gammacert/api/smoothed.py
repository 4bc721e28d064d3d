"""The smoothed model, as something to serve."""

import secrets
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from gammacert.api.calling import method_taking
from gammacert.criteria.criterion import Prediction
from gammacert.data.inputs import first_readable
from gammacert.engine.devices import choose_device, evaluating, with_own_copy
from gammacert.engine.jobs import Finished
from gammacert.errors import InputError, UsageError
from gammacert.keywords import public
from gammacert.methods.smoothed import Predictor
from gammacert.methods.votes import Votes
from gammacert.pipeline.pipeline import check_size, kind_of
from gammacert.runs.loading import data_for, model_of
from gammacert.runs.options import ServingOptions
from gammacert.runs.serving import Certified
from gammacert.runs.setup import Setup, set_up
from gammacert.runs.spec import RunSpec


class Smoothed:
    """Call it on inputs to get the smoothed model's classes, with None where it abstains.

    The model is loaded and checked once. Calls from several threads take turns. If `device` is
    not where your module is, a copy of the module as it is now is kept there.

    >>> import numpy as np
    >>> smoothed = Smoothed(lambda batch: batch.mean((1, 2, 3)), threshold=0.5, seed=0)
    >>> smoothed(np.full((2, 8, 8, 3), 240, np.uint8))
    [1, 1]
    """

    @method_taking(ServingOptions)
    def __init__(self, options: ServingOptions) -> None:
        """Each answer is wrong with probability at most `alpha`.

        Without a `seed` every call draws afresh, so that nobody can shape an input to known draws.

        Raises:
            UsageError: If the model cannot be loaded, or the options contradict `from_run`.
        """
        spec = RunSpec.of("predict", options, data=None)
        self._certified = None if spec.from_run is None else Certified.read(spec.from_run)
        self._spec = self._certified.completed(spec) if self._certified else spec
        model = model_of(self._spec)
        self._device = choose_device(model, self._spec.device)
        self._model = with_own_copy(model, self._device)
        self._setups: dict[object, Setup] = {}
        self._turn = threading.Lock()
        self.classes = self._model.classes
        """The names of the classes, where the model has them."""

    @public
    def __call__(self, images: Any, *, resized: bool = False) -> list[Prediction]:
        """The class of each input, or None where the smoothed model abstains.

        For a multi-label model, the class is the tuple of the indices of its findings.

        Args:
            images: One input or several, as the `data` of `predict`.
            resized: At the stage `resized`, a certificate covers changes to the resized image.
                Pass such an image with this, so that it is not resized and rounded again.

        Raises:
            InputError: For an input that cannot be judged.
            UsageError: If the model is not the one that `from_run` certified.
        """
        return [one.predictions[one.verdict.prediction] for one in self._judged(images, resized)]

    @public
    def votes(self, images: Any, n: int, *, resized: bool = False) -> list[dict[Prediction, int]]:
        """The plain model's answers under independent draws of the smoothing factor.

        These are drawn anew. A call's own factors are placed by design, and are no such votes.

        Args:
            images: One input or several, as the `data` of `predict`.
            n: How many votes to draw for each input.
            resized: As for a call.

        Returns:
            For each input, the number of votes for each class that got any, the most first.

        Raises:
            InputError: For an input that cannot be judged.
            UsageError: Under double smoothing, where no single pass is a vote.

        >>> import numpy as np
        >>> smoothed = Smoothed(lambda batch: batch.mean((1, 2, 3)), threshold=0.5)
        >>> smoothed.votes(np.full((8, 8, 3), 255, np.uint8), 50)
        [{1: 50}]
        """
        if not isinstance(n, Integral) or n < 1:
            raise UsageError(f"The number of votes must be a whole number from 1, not {n!r}.")
        return [
            {
                one.predictions[outcome]: count
                for outcome, count in Counter(one.verdict.votes).most_common()
            }
            for one in self._judged(images, resized, int(n))
        ]

    def _judged(self, images: Any, resized: bool, votes: int | None = None) -> list[Finished]:
        seed = secrets.randbits(128) if self._spec.seed is None else self._spec.seed
        spec, model = replace(self._spec, data=images, resized=resized, seed=seed), self._model
        pinned = self._certified.pinned if self._certified else {}
        dataset = data_for(spec, model, seed, pinned.get("frames") or model.preprocess.frames)
        first, inputs = first_readable(dataset, partial(check_size, steps=model.preprocess))
        # The model check settles the channels for one kind of input, and not for another.
        kind, answers = (resized, first and kind_of(first.load())), []
        with self._turn, evaluating(model, self._device):
            if (setup := self._setups.get(kind)) is None:
                setup = set_up(spec, model, first, self._device, dataset, pinned)
                if self._certified is not None:
                    self._certified.check(setup)
                self._setups[kind] = setup
            method = setup.method if votes is None else _voting(setup, votes)
            for one, finished in setup.evaluator.run(method, inputs, seed):
                if finished.verdict.status == "error":
                    raise InputError(f"Input {one.id}: {finished.verdict.reason}")
                answers.append(finished)
        return answers


def _voting(setup: Setup, votes: int) -> Votes:
    if setup.spec.noise:
        raise UsageError(
            "Under double smoothing a vote is itself a majority over the noise, so votes cannot "
            "be counted. Call the model for its classes, or give --noise 0."
        )
    assert isinstance(setup.method, Predictor)
    return Votes(setup.method.distribution, setup.evaluator.pipeline.transform.dimensions, votes)
