"""The changes that `audit` tries, as a step of training."""

import math
import pickle
from dataclasses import replace
from typing import IO, Any

import numpy as np
import torch

from gammacert.data.signals import Signal, Volume
from gammacert.engine.renderer import Piece, Renderer
from gammacert.errors import InputError, UsageError
from gammacert.pipeline.codecs.registry import parse_storage
from gammacert.pipeline.media.registry import VOLUMES, medium_for, medium_of
from gammacert.pipeline.media.windowed import scales_signal
from gammacert.pipeline.pipeline import Pipeline, is_windowed
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Query
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.runs.options import TrainOptions
from gammacert.runs.setup import vary_alone
from gammacert.theory.distributions import Floats
from gammacert.theory.intervals import Interval
from gammacert.training.examples import Rows

_AT_AN_END = 1 / 3
"""The share of factors that lie at an end of their range, where most answers are lost."""


class Changes:
    """An audit changes and stores an input before the model resizes it, and so does this.

    The inputs therefore lie in `file` as they were decoded.
    """

    def __init__(self, options: TrainOptions, steps: Preprocess, file: IO[bytes]) -> None:
        if options.distribution is not None or options.noise:
            raise UsageError(
                "--vary and --store train the model as it is, for `audit`. --distribution and "
                "--noise train it for smoothing. Choose one of the two."
            )
        if options.vary is not None:
            vary = vary_alone(options)
            self._transform, self._ranges = vary.transform, list(vary.ranges.values())
        else:
            name = options.transform or medium_for(steps).usual_transform
            self._transform = parse_transform(name, options.per_channel)
            self._ranges = [Interval.parse(options.range or (1, 1))] * self._transform.dimensions
        self._rounding = options.rounding or self._transform.usual_rounding
        self._storage = parse_storage(options.store or "lossless")
        self._steps, self._file, self._places = replace(steps, volume=False), file, list[int]()
        self._before_window = False

    def settings(self) -> dict[str, Any]:
        """As JSON holds them, once all inputs are kept. Only equal ones resume a training."""
        window = {"gain_acts": "before the window"} if self._before_window else {}
        return self._transform.settings() | {
            **window,
            "ranges": [list(span) for span in self._ranges],
            "rounding": self._rounding,
            "store": self._storage.name,
            "encoder": self._storage.encoder,
        }

    def keep(self, signal: Signal) -> None:
        """Keep it as the next row. Of a volume, training uses only the middle slice."""
        signal = VOLUMES.key_frame(signal) if isinstance(signal, Volume) else signal
        self._before_window |= is_windowed(signal) and scales_signal(self._transform)
        if not self._places:
            self._pipeline(signal).open(signal).check_storage()
        self._places.append(self._file.tell())
        pickle.dump(signal, self._file)

    def factors(self, count: int) -> Floats:
        """A row for each input: log-uniform in the box, apart from those at an end."""
        draws = torch.rand(count, len(self._ranges), dtype=torch.float64).numpy()
        places = ((draws - _AT_AN_END / 2) / (1 - _AT_AN_END)).clip(0, 1)
        lower, upper = np.array([[*map(math.log, span)] for span in self._ranges]).T
        return np.exp(lower + places * (upper - lower))

    def batch(self, rows: Rows, device: torch.device) -> torch.Tensor:
        """A changed copy of each, resized. Never waits for the device."""
        signals, factors = list(map(self._original, rows)), self.factors(len(rows))
        pipeline, each = self._pipeline(signals[0]), factors.shape[1]
        queries = map(Query, np.split(factors if each > 1 else factors[:, 0], len(rows)))
        try:
            pairs = zip(map(pipeline.open, signals), queries, strict=True)
            return Renderer(pipeline, device).render([Piece(*pair, 0, 1) for pair in pairs])
        except InputError as error:
            raise UsageError(f"An input cannot be changed and stored: {error}") from None

    def _original(self, row: int) -> Signal:
        self._file.seek(self._places[row])
        signal: Signal = pickle.load(self._file)  # A nameless file, which only `keep` writes.
        return signal

    def _pipeline(self, signal: Signal) -> Pipeline:
        steps = medium_of(signal).guesses(signal, self._steps, any_layout=False)[0]
        # Training reads one frame of a clip, however many the verbs read.
        steps = replace(steps, frames=1) if steps.frames else steps
        return Pipeline(steps, self._transform, rounding=self._rounding, storage=self._storage)
