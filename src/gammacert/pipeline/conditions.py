"""What a test varies: the changes, how their result is stored, and the box of their settings."""

from dataclasses import dataclass, replace

from gammacert.errors import UsageError
from gammacert.options import Request
from gammacert.pipeline.codecs.registry import parse_storage
from gammacert.pipeline.storage import Storage
from gammacert.pipeline.transforms.chain import parse_vary
from gammacert.pipeline.transforms.registry import parse_transform
from gammacert.pipeline.transforms.transform import Transform
from gammacert.theory.axes import Box, Span
from gammacert.theory.tone_curves import parse_curve


@dataclass(frozen=True)
class Conditions:
    transform: Transform
    storage: Storage | None
    """None if the user named no format."""
    box: Box
    """It has no spans if the user gave no range."""

    def shrunk(self, share: float) -> "Conditions":
        box, storage = self.box.shrunk(share), self.storage
        if storage is not None and box.varies_storage:
            storage = replace(storage, span=box.spans[-1])
        return replace(self, box=box, storage=storage)

    @classmethod
    def of(cls, request: Request, default_transform: object) -> "Conditions":
        """Read `vary`, or `transform` with `range` and `per_channel`, then `curve` and `store`."""
        storage = None if request.store is None else parse_storage(request.store)
        spans: tuple[Span, ...] = ()
        if request.vary is None:
            given = default_transform if request.transform is None else request.transform
            transform = parse_transform(given, request.per_channel)
            if request.range is not None:
                transform = transform.over(request.range)
                spans = (span := transform.axis.span(transform.name, request.range),)
                if request.transform is None:
                    transform.check_as_default(span)
            spans *= transform.dimensions
        elif request.range is not None or request.transform is not None or request.per_channel:
            raise UsageError(
                "`--vary` names each change, with its own range. Leave out `--range`, "
                "`--transform` and `--per-channel`."
            )
        else:
            transform, spans = parse_vary(request.vary)
        transform = transform.with_curve(parse_curve(request.curve)) if request.curve else transform
        varied = (storage.span,) if storage and storage.span and storage.is_varied else ()
        if varied and transform.per_channel:
            raise UsageError("`--per-channel` takes one quality in `--store`, and not a range.")
        if varied and not spans:
            spans = (transform.unchanged(),)
        named = bool(request.vary is not None or varied)
        return cls(
            transform, storage, Box(spans + varied, named, bool(varied), transform.draws_noise)
        )
