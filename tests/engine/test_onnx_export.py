import onnx
import onnxruntime
import pytest
import timm
import torch
from torch import nn

from gammacert.engine.folding import folded
from gammacert.engine.onnx_export import exported
from gammacert.models.cifar_resnet import CifarResNet

from samples import randomise

RESNETS = {
    "cifar": lambda: CifarResNet("cifar-resnet20", 3),
    "timm": lambda: timm.models.ResNet(
        timm.models.resnet.Bottleneck, (1, 1, 1, 1), 3, cardinality=2, channels=(32, 32, 32, 32)
    ),
}


@pytest.mark.parametrize("name", RESNETS)
def test_a_resnet_is_exported_without_batch_norm_for_any_batch(name):
    torch.manual_seed(0)
    network, batch = RESNETS[name](), torch.rand(5, 3, 33, 30)
    for part in randomise(network).modules():
        if isinstance(part, nn.BatchNorm2d):
            nn.init.uniform_(part.weight, 0.5, 1.5)  # timm starts each block's last one at zero.
    source = exported(network, batch[:2])
    session = onnxruntime.InferenceSession(source)
    (found,) = session.run(None, {session.get_inputs()[0].name: batch.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), network(batch), atol=1e-5, rtol=1e-4)
    assert "BatchNormalization" not in {n.op_type for n in onnx.load_from_string(source).graph.node}


class Branching(nn.Module):
    def forward(self, batch):
        return batch.flatten(1) if batch.sum() > 1 else -batch.flatten(1)


def test_a_failed_export_raises_and_prints_nothing(capfd):
    with pytest.raises(Exception, match="data-dependent"):
        exported(Branching().eval(), torch.rand(2, 3, 4, 4))
    assert capfd.readouterr() == ("", "")


class Reusing(nn.Module):
    """One convolution three times: before batch norm, alone, and also feeding a shortcut."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

    def forward(self, batch):
        shortcut = self.conv(self.conv(self.norm(self.conv(batch))))
        return self.norm(shortcut) + shortcut


def test_folding_changes_neither_the_module_nor_other_uses_of_a_convolution():
    network, batch = randomise(Reusing()), torch.rand(2, 3, 4, 4)
    expected, copy = network(batch), folded(network)
    torch.testing.assert_close(copy(batch), expected)
    assert torch.equal(network(batch), expected)
    assert [node.target for node in copy.graph.nodes].count("norm") == 1
