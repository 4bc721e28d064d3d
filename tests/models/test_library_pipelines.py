"""Each adapter gives the logits of its library's own pipeline, on the same files."""

import argparse
import pickle

import numpy as np
import onnxruntime
import PIL.Image
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

import gammacert
from gammacert import UsageError

from samples import noise, randomise, save, save_onnx, save_transformer


@pytest.fixture
def photos(tmp_path):
    shapes = {"a.jpg": (301, 222, 3), "b.png": (180, 333, 3), "c.jpg": (240, 250)}
    paths = [save(tmp_path / "photos" / name, noise(*shape)) for name, shape in shapes.items()]
    return tmp_path / "photos", [PIL.Image.open(path).convert("RGB") for path in paths]


def assert_same(model, folder, logits, **options):
    """A proof on [1, 1] records the plain class and its margin, which pins the logits."""
    results = gammacert.prove(model, folder, range=(1, 1), **options)
    top = torch.as_tensor(logits).detach().topk(2)
    assert [record.plain_prediction for record in results] == top.indices[:, 0].tolist()
    margins = (top.values[:, 0] - top.values[:, 1]).tolist()
    assert [record.least_margin for record in results] == pytest.approx(margins, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", "test_vit.r160_in1k"])
@pytest.mark.parametrize("file", ["plain.safetensors", "checkpoint.pth.tar"])
def test_fine_tuned_timm_models(name, file, photos, tmp_path):
    torch.manual_seed(0)
    network = randomise(timm.create_model(name, num_classes=5))
    if file.endswith("safetensors"):
        save_file(network.state_dict(), tmp_path / file)
    else:
        state = {f"module.{key}": value for key, value in network.state_dict().items()}
        torch.save({"state_dict": state, "args": argparse.Namespace(lr=1)}, tmp_path / file)
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    logits = network(torch.stack([steps(picture) for picture in photos[1]]))
    assert_same(f"timm:{name}", photos[0], logits, weights=tmp_path / file)


def test_loading_weights_never_runs_a_pickles_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Marker()}, tmp_path / "new.pth")
    (tmp_path / "old.pth").write_bytes(pickle.dumps(Marker(), protocol=2))
    for name in ("new.pth", "old.pth"):
        with pytest.raises(UsageError, match="could run code"):
            gammacert.load_model("timm:test_resnet", weights=tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_weights_of_another_architecture_are_refused(tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "vit.safetensors")
    with pytest.raises(UsageError, match="do not fit"):
        gammacert.load_model("timm:test_resnet", weights=tmp_path / "vit.safetensors")


@pytest.mark.parametrize(
    ("processor", "steps"),
    [
        ("ViTImageProcessor", {}),
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 32}, "crop_pct": 0.875}),
        ("MobileViTImageProcessor", {"size": {"shortest_edge": 40}, "crop_size": 32}),
        ("EfficientNetImageProcessor", {"size": {"height": 30, "width": 30}}),
    ],
)
def test_hugging_face_models_by_name_and_as_objects(processor, steps, photos, tmp_path):
    folder = save_transformer(tmp_path / "model", processor, **steps)
    pipeline = transformers.pipeline("image-classification", str(folder))
    logits = pipeline.model(**pipeline.image_processor(photos[1], return_tensors="pt")).logits
    for model in (f"hf:{folder}", pipeline, pipeline.model):
        assert_same(model, photos[0], logits)
    assert gammacert.load_model(pipeline).classes == ["cat", "dog"]


def test_a_backbone_without_a_head_is_refused(tmp_path):
    folder = save_transformer(tmp_path)
    transformers.AutoModel.from_pretrained(folder).save_pretrained(folder)
    with pytest.raises(UsageError, match="would be random"):
        gammacert.load_model(f"hf:{folder}")


@pytest.mark.parametrize("shape", [(4, 12, 10, 3), (1, 12, 10, 3), ("n", 3, 12, 10)])
def test_onnx_files_of_either_layout_and_any_fixed_batch(shape, photos, tmp_path):
    path = save_onnx(tmp_path / "net.onnx", np.random.default_rng(0).normal(size=(360, 6)), shape)
    session, logits = onnxruntime.InferenceSession(path), []
    for picture in photos[1]:
        pixels = np.float32(picture.resize((10, 12), PIL.Image.Resampling.BILINEAR)) / 127.5 - 1
        pixels = pixels.transpose(2, 0, 1) if shape[1] == 3 else pixels
        logits.append(
            session.run(None, {"x": np.stack([pixels] * (4 if shape[0] == 4 else 1))})[0][0]
        )
    steps = {"size": [12, 10], "resampler": "bilinear", "mean": 0.5, "std": 0.5}
    assert_same(path, photos[0], np.array(logits), preprocess=steps)
    options = {"preprocess": steps, "passes": 40}
    alone = gammacert.certify(path, photos[0], batch_size=1, **options)
    assert gammacert.certify(path, photos[0], batch_size=7, **options).records == alone.records
    with pytest.raises(UsageError, match="takes 12 x 10 images"):
        gammacert.scan(path, photos[0])
