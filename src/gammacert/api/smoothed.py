"""The smoothed model, as something to serve."""

import secrets
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from gammacert.api.calling import with_options
from gammacert.criteria.criterion import Prediction
from gammacert.data.inputs import first_readable
from gammacert.engine.devices import evaluating, with_own_copy
from gammacert.engine.jobs import Finished
from gammacert.errors import InputError, UsageError
from gammacert.keywords import public
from gammacert.methods.smoothed import Predictor
from gammacert.methods.votes import Votes
from gammacert.options import Request
from gammacert.pipeline.pipeline import check_size, kind_of
from gammacert.runs.loading import data_for
from gammacert.runs.plan import Plan, Subject, make_plan


class Smoothed:
    """Call it on inputs to get the smoothed model's classes, with None where it abstains.

    The model is loaded and checked once. Calls from several threads take turns. If `device` is
    not where your module is, a copy of the module as it is now is kept there.

    >>> import numpy as np
    >>> smoothed = Smoothed(lambda batch: batch.mean((1, 2, 3)), threshold=0.5, seed=0)
    >>> smoothed(np.full((2, 8, 8, 3), 240, np.uint8))
    [1, 1]
    """

    @with_options.method("Smoothed")
    def __init__(self, request: Request) -> None:
        """Each answer is wrong with probability at most `alpha`.

        Without a `seed` every call draws afresh, so that nobody can shape an input to known draws.

        Raises:
            UsageError: If the model cannot be loaded, or the options contradict `from_run`.
        """
        subject = Subject.of("predict", request)
        self._subject = replace(subject, model=with_own_copy(subject.model, subject.device))
        self._plans: dict[object, Plan] = {}
        self._turn = threading.Lock()
        self.classes = subject.model.classes
        """The names of the classes, where the model has them."""

    @public
    def __call__(self, images: Any, *, resized: bool = False) -> list[Prediction]:
        """Return the class of each input, or None where the smoothed model abstains.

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
        """Count the plain model's answers under independent draws of the smoothing factor.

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
        request = self._subject.request.with_(data=images, resized=resized)
        subject, model = replace(self._subject, request=request), self._subject.model
        seed = secrets.randbits(128) if request.seed is None else request.seed
        dataset = data_for(request, subject.served_model, subject.criterion, seed)
        first, inputs = first_readable(dataset, partial(check_size, steps=model.preprocess))
        # The model check settles the channels for one kind of input, and not for another.
        kind, answers = (resized, dataset.dicom, first and kind_of(first.load())), []
        with self._turn, evaluating(model, subject.device):
            if (plan := self._plans.get(kind)) is None:
                plan = self._plans[kind] = make_plan(subject, dataset, first, seed)
            method = plan.method if votes is None else _voting(plan, votes)
            for one, finished in plan.evaluator.run(method, inputs, seed):
                if finished.verdict.status == "error":
                    raise InputError(f"Input {one.id}: {finished.verdict.reason}")
                answers.append(finished)
        return answers


def _voting(plan: Plan, votes: int) -> Votes:
    if plan.settings.noise:
        raise UsageError(
            "Under double smoothing a vote is itself a majority over the noise, so votes cannot "
            "be counted. Call the model for its classes, or give `--noise 0`."
        )
    assert isinstance(plan.method, Predictor)
    return Votes(plan.method.distribution, plan.evaluator.pipeline.transform.dimensions, votes)
