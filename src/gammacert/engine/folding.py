"""Fold batch normalisation into the convolution before it, which saves a pass over memory."""

import copy

from torch import fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def folded(module: nn.Module) -> fx.GraphModule:
    """Return a traced and folded copy of a module in eval mode, or raise if it cannot be traced.

    A trace can drop a step of unusual code, so compare the copy's outputs with the module's.
    """
    traced = fx.symbolic_trace(copy.deepcopy(module))
    for node in list(traced.graph.nodes):
        if type(norm := _layer_of(traced, node)) is not nn.BatchNorm2d:
            continue
        (before,) = node.all_input_nodes
        convolution = _layer_of(traced, before)
        if type(convolution) is nn.Conv2d and len(before.users) == 1:
            # Under a new name, since other calls of this convolution need its own weights.
            before.target = f"{before.name}_folded"
            traced.add_submodule(before.target, fuse_conv_bn_eval(convolution, norm))
            node.replace_all_uses_with(before)
            traced.graph.erase_node(node)
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced


def _layer_of(traced: fx.GraphModule, node: fx.Node) -> nn.Module | None:
    """Return the layer that a step of a trace calls, or None for a function or a method."""
    return traced.get_submodule(str(node.target)) if node.op == "call_module" else None
