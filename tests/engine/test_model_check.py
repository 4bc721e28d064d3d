import nibabel
import numpy as np
import pytest
import torch
from torch import nn

import gammacert
from gammacert import UsageError

from samples import brightness, flat, noise, save
from simulated_gpu import SimulatedGpu


def small_network(**batch_norm):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, **batch_norm), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, 3))


def test_a_model_in_training_mode_is_evaluated_and_left_as_it_was():
    network, images = small_network(), noise(5, 4, 4, 3)
    network[4].eval()
    modes = [part.training for part in network.modules()]
    state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    results = gammacert.certify(network, images, seed=0)
    assert [part.training for part in network.modules()] == modes
    assert all(torch.equal(state[name], now) for name, now in network.state_dict().items())
    assert results.records == gammacert.certify(network.eval(), images, seed=0).records


def test_a_module_that_needs_contiguous_memory_gets_it():
    class Viewing(nn.Conv2d):
        def forward(self, batch):
            return super().forward(batch).view(len(batch), -1)

    assert not gammacert.scan(Viewing(3, 2, 3), noise(3, 4, 4, 3)).errors


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda batch: batch.mean((1, 2, 3)), {}, "needs `threshold`"),
        (lambda batch: batch.mean((1, 2, 3))[:, None], {}, "needs `threshold`"),
        (brightness, {"threshold": 0}, "leave out `threshold`"),
        (
            lambda batch: (brightness(batch), batch),
            {},
            r"tuple of \[float32 of shape \(1, 2.*`output`",
        ),
        (lambda batch: [batch.numpy()], {}, r"list of \[float32 of shape \(1, 3.*\. Wrap"),
        (lambda batch: batch, {}, "one row of logits"),
        (nn.Conv2d(5, 2, 1), {}, r"shape \(1, 3, 4, 4\).*5 channels"),
        (brightness, {"classes": ["a", "b", "c"]}, "has 3 class names"),
        (small_network(track_running_stats=False), {}, "not independent"),
        (lambda batch: brightness(batch - batch.mean() + 0.4), {}, "not independent"),
        (lambda batch: brightness(batch / batch.max()), {}, "not independent"),
        (brightness, {"device": "tpu"}, "Use cpu, cuda"),
    ],
)
def test_a_misfit_is_explained_before_anything_is_written(model, options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        gammacert.certify(model, flat(100), out=tmp_path / "run", **options, seed=0)
    assert not (tmp_path / "run").exists()


def test_a_dictionary_with_logits_is_read():
    results = gammacert.scan(
        lambda batch: {"loss": None, "logits": brightness(batch)}, flat(9, 250)
    )
    assert [record.prediction for record in results] == [0, 1]


@pytest.fixture
def volume(tmp_path):
    values = np.zeros((16, 16, 8), np.uint8)
    values[4:12, 4:12, 2:6] = 200
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path := tmp_path / "scan.nii.gz")
    return path


@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize(("layer", "layout"), [(nn.Conv3d, "NCDHW"), (nn.Conv2d, "NCHW")])
def test_the_layout_does_not_depend_on_the_batch_size(layer, layout, batch_size, volume):
    network, task = layer(1, 1, 3, padding=1), {"task": "segmentation", "threshold": 0}
    results = gammacert.scan(
        lambda batch: network(batch), volume, range=(1, 1.01), batch_size=batch_size, **task
    )
    assert results.manifest.model.preprocessing.endswith(layout)


def test_an_error_of_a_3d_network_gives_the_shape_that_it_got(volume):
    with pytest.raises(UsageError, match=r"fails on a float32 batch of shape \(1, 1, 8, 16, 16\)"):
        gammacert.scan(nn.Sequential(nn.Conv3d(1, 2, 1), nn.Linear(5, 2)), volume)
    with pytest.raises(UsageError, match=r"returns the shape \(1, 2, 8, 16, 16\)"):
        gammacert.scan(nn.Conv3d(1, 2, 1), volume)


def test_a_function_around_a_module_on_a_gpu_is_told_to_name_the_device():
    with SimulatedGpu():
        network = small_network().eval().cuda()
        with pytest.raises(UsageError, match="device='cuda'"):
            gammacert.scan(lambda batch: network(batch), flat(9))
        assert not gammacert.scan(lambda batch: network(batch), flat(9), device="cuda").errors


def test_one_column_is_decided_by_its_threshold():
    results = gammacert.scan(lambda batch: batch.mean((1, 2, 3)), flat(60, 90), threshold=0.3)
    assert [record.prediction for record in results] == [0, 1]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_grey_file_reaches_a_module_with_the_channels_that_it_takes(channels, tmp_path):
    network = nn.Sequential(nn.Conv2d(channels, 2, 4), nn.Flatten())
    assert not gammacert.scan(network, save(tmp_path / "grey.png", noise(4, 4))).errors


@pytest.mark.parametrize(
    "disturbance", [lambda batch: torch.rand(()) / 100, lambda batch: batch.mean() / 100]
)
def test_a_model_that_shares_something_across_a_batch_gets_one_input_at_a_time(disturbance):
    sizes = []

    def model(batch):
        sizes.append(len(batch))
        return brightness(batch + disturbance(batch))

    gammacert.certify(model, flat(9, 250), seed=0)
    assert sizes.count(1) == len(sizes) - 1 > 400
