"""The changes that `audit` tries, as a step of training."""

import pickle
from dataclasses import replace
from typing import IO, Any

import torch

from gammacert.data.signals import Signal
from gammacert.engine.renderer import Piece, Renderer
from gammacert.errors import InputError, UsageError
from gammacert.options import Request
from gammacert.pipeline.conditions import Conditions
from gammacert.pipeline.media.registry import key_frame, medium_for, medium_of
from gammacert.pipeline.pipeline import Pipeline
from gammacert.pipeline.preprocessing import Preprocess
from gammacert.pipeline.queries import Query
from gammacert.pipeline.sources.windowed import is_windowed, scales_signal
from gammacert.pipeline.storage import Storage
from gammacert.theory.distributions import Floats
from gammacert.training.examples import Rows

_AT_AN_END = 1 / 3
"""The share of factors that lie at an end of their range, where most answers are lost."""


class Changes:
    """An audit changes and stores an input before the model resizes it, and so does this.

    The inputs therefore lie in `file` as they were decoded.
    """

    def __init__(self, request: Request, steps: Preprocess, file: IO[bytes]) -> None:
        if request.distribution is not None or request.noise:
            raise UsageError(
                "`--vary` and `--store` train the model as it is, for `audit`. `--distribution` "
                "and `--noise` train it for smoothing. Choose one of the two."
            )
        conditions = Conditions.of(request, medium_for(steps).default_transform)
        self._transform, self._storage = conditions.transform, conditions.storage or Storage()
        self._box = conditions.box
        if not self._box.spans:
            spans = (self._transform.unchanged(),) * self._transform.dimensions
            self._box = replace(self._box, spans=spans)
        self._rounding = request.rounding or self._transform.default_rounding
        self._steps, self._file, self._places = replace(steps, volume=False), file, list[int]()
        self._before_window = False

    def settings(self) -> dict[str, Any]:
        """Return what a resumed training must share with this one, once all inputs are kept."""
        window = {"gain_acts": "before the window"} if self._before_window else {}
        return self._transform.settings() | {
            **window,
            "ranges": [[span.lower, span.upper] for span in self._box.spans],
            "rounding": self._rounding,
            "store": self._storage.name,
            "encoder": self._storage.encoder,
        }

    def keep(self, signal: Signal) -> None:
        """Keep it as the next row. Of a volume, training uses only the middle slice."""
        signal = key_frame(signal)
        self._before_window |= is_windowed(signal) and scales_signal(self._transform)
        if not self._places:
            self._pipeline(signal).open(signal).check_storage()
        self._places.append(self._file.tell())
        pickle.dump(signal, self._file)

    def drawn(self, count: int) -> Floats:
        """Draw so many settings, uniformly in the box apart from those values at an end."""
        draws = torch.rand(count, len(self._box.spans), dtype=torch.float64).numpy()
        return self._box.at(((draws - _AT_AN_END / 2) / (1 - _AT_AN_END)).clip(0, 1))

    def batch(self, rows: Rows, device: torch.device) -> torch.Tensor:
        """Return a changed copy of each row, resized. It never waits for the device."""
        signals, box = list(map(self._original, rows)), self._box
        pipeline = self._pipeline(signals[0])
        queries = [
            Query.at(
                box, one[None], torch.randint(2**53, (1,)).tolist() if box.draws_noise else None
            )
            for one in self.drawn(len(rows))
        ]
        try:
            pairs = zip(map(pipeline.open, signals), queries, strict=True)
            return Renderer(pipeline, device).render([Piece(*pair, 0, 1) for pair in pairs])
        except InputError as error:
            raise UsageError(f"An input cannot be changed and stored: {error.message}") from None

    def _original(self, row: int) -> Signal:
        self._file.seek(self._places[row])
        signal: Signal = pickle.load(self._file)  # A nameless file, which only `keep` writes.
        return signal

    def _pipeline(self, signal: Signal) -> Pipeline:
        steps = medium_of(signal).guesses(signal, self._steps, any_layout=False)[0]
        # Training reads one frame of a clip, however many the verbs read.
        steps = replace(steps, frames=1) if steps.frames else steps
        return Pipeline(steps, self._transform, rounding=self._rounding, storage=self._storage)
