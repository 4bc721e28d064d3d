"""Recognise a torch model that rounds inside."""

import re

import torch

from gammacert.models.model import holders

_ROUNDING_CALL = re.compile("fake_quant|quantize_per|quantize_affine|quantized::|quantized_decomp")
_ROUNDING_CLASS = re.compile(
    r"FakeQuant|\.quantized\.(?!modules\.functional_modules\.(FX)?Float)"
    r"|^(torchao|bitsandbytes|brevitas|optimum\.quanto)\."
)


def is_quantised(forward: object) -> bool:
    modules = [one for one in holders(forward) if isinstance(one, torch.nn.Module)]
    parts = [part for module in modules for part in module.modules()]
    return _calls_rounding(forward) or any(map(_rounds, parts))


def _rounds(part: torch.nn.Module) -> bool:
    tensors = dict(part.named_parameters(recurse=False)) | dict(part.named_buffers(recurse=False))
    weights = [tensor for name, tensor in tensors.items() if "weight" in name]
    kinds = [*type(part).__mro__, *map(type, weights)]
    # Scripted, traced and exported modules keep their operators in a graph.
    is_graph = isinstance(part, torch.jit.ScriptModule | torch.fx.GraphModule)
    return (
        any(_ROUNDING_CLASS.search(f"{kind.__module__}.{kind.__name__}") for kind in kinds)
        or any(not (weight.is_floating_point() or weight.is_complex()) for weight in weights)
        or (is_graph and bool(_ROUNDING_CALL.search(str(getattr(part, "graph", "")))))
        or _calls_rounding(vars(type(part)).get("forward"))
    )


def _calls_rounding(function: object) -> bool:
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    return any(map(_ROUNDING_CALL.search, names))
