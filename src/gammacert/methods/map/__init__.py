"""The map method: certify from where on the factor axis the model's answers change.

`certify`, `predict` and `box` hold the three searches, and `cells` the attacks that they test.
The other modules only choose where to draw and what to stake, which cannot make a certificate
wrong. docs/map-method.md has the proofs.
"""

from gammacert.methods.map.box import BoxMap
from gammacert.methods.map.certify import Map
from gammacert.methods.map.predict import MapPredict
from gammacert.methods.method import Context, needed_range, takes
from gammacert.methods.smoothed import FLOATING_POINT_ONLY

__all__ = ["BoxMap", "Map", "MapPredict", "build_map"]


@takes("distribution range passes alpha", "`--method map`", store=FLOATING_POINT_ONLY)
def build_map(context: Context) -> Map | BoxMap:
    law, span, passes = context.distribution, context.range, context.request.passes
    if (dimensions := context.transform.dimensions) == 1:
        return Map(law, context.alpha, passes or (256 if span is None else 800), span)
    side = needed_range(span, "The map method per channel")
    return BoxMap(law, context.alpha, passes or 1000, side, dimensions)
