"""Boxes, masks and embeddings equal those of each library's own pipeline, on the same files."""

import pickle
from functools import partial

import numpy as np
import onnx.parser
import PIL.Image
import pytest
import torch
import torchvision
import transformers
from safetensors.torch import load_file, save_file
from task_models import save_clip, save_detr, save_dino, save_segformer, save_vit

import gammacert
from gammacert import UsageError
from gammacert.data.files import read_file
from gammacert.data.signals import DecodeOptions
from gammacert.engine.devices import evaluating
from gammacert.models import hf_outputs
from gammacert.pipeline.normalising import Normaliser
from gammacert.pipeline.pipeline import Pipeline

from samples import noise, save

CPU = torch.device("cpu")


@pytest.fixture
def photos(tmp_path):
    shapes = {"tall.jpg": (71, 40, 3), "wide.png": (33, 90, 3), "grey.png": (50, 60)}
    return [str(save(tmp_path / "photos" / name, noise(*shape))) for name, shape in shapes.items()]


def answer(model, path, **options):
    """For the file as it is, in a batch with a darker copy."""
    model = gammacert.load_model(model, **options)
    pipeline = Pipeline.plain(model.preprocess, model.prepare)
    batch = pipeline.batch_at(read_file(path, DecodeOptions()), CPU, 3, 1)
    with evaluating(model, CPU), torch.inference_mode():
        found = model.forward(Normaliser(model.preprocess, CPU, torch.contiguous_format)(batch))
    return (found["out"] if isinstance(found, dict) else found)[1]


def in_each_form(task, folder):
    pipeline = transformers.pipeline(task, str(folder), device="cpu")
    given = (f"hf:{folder}", pipeline, pipeline.model)
    return pipeline, [gammacert.load_model(one) for one in given]


def test_a_transformers_detector_gives_the_boxes_of_its_pipeline(photos, tmp_path):
    pipeline, models = in_each_form("object-detection", save_detr(tmp_path))
    for model, path in zip(models, photos, strict=True):
        found, expected = answer(model, path), pipeline(path, threshold=0.0)
        assert model.task == "detection" and not model.rewritable and len(expected) == 4
        assert found["boxes"].int().tolist() == [list(one["box"].values()) for one in expected]
        assert found["scores"].tolist() == [one["score"] for one in expected]
        assert [model.classes[n] for n in found["labels"]] == [one["label"] for one in expected]


def test_a_transformers_segmenter_gives_the_masks_of_its_pipeline(photos, tmp_path):
    pipeline, models = in_each_form("image-segmentation", save_segformer(tmp_path))
    for model, path in zip(models, photos, strict=True):
        found, expected = answer(model, path), pipeline(path)
        assert model.task == "segmentation" and not model.rewritable and len(expected) > 1
        for one in expected:
            assert np.array_equal(found == model.classes.index(one["label"]), np.bool_(one["mask"]))


def test_a_mask_is_smaller_where_its_scores_would_not_fit_in_memory(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(hf_outputs, "_MOST_MASK_SCORES", 3 * 25 * 30)
    assert answer(save_segformer(tmp_path), photos[2]).shape == (25, 30)


def test_a_segmenter_with_another_size_gives_masks_of_that_size(photos, tmp_path):
    steps = {"size": [16, 24], "resampler": "bilinear"}
    assert answer(f"hf:{save_segformer(tmp_path)}", photos[0], preprocess=steps).shape == (16, 24)


def test_a_backbone_gives_the_pooled_output_of_its_pipeline(photos, tmp_path):
    pipeline, models = in_each_form("image-feature-extraction", save_dino(tmp_path))
    for model, path in zip(models, photos, strict=True):
        assert model.task == "embedding"
        assert answer(model, path).tolist() == pytest.approx(pipeline(path, pool=True)[0], abs=1e-5)


def test_a_backbone_without_a_pooler_gives_its_last_layer_and_nothing_random(photos, tmp_path):
    weights = save_vit(tmp_path, "ViTModel") / "model.safetensors"
    save_file({k: v for k, v in load_file(weights).items() if "pooler" not in k}, weights)
    expected = transformers.pipeline("image-feature-extraction", str(tmp_path), device="cpu")
    first, second = (gammacert.load_model(f"hf:{tmp_path}") for _ in range(2))
    assert first.fingerprint() == second.fingerprint() and first.classes is None
    assert answer(first, photos[0]).numpy() == pytest.approx(
        np.ravel(expected(photos[0])), abs=1e-5
    )


def test_clip_gives_its_image_embedding(photos, tmp_path):
    network = transformers.AutoModel.from_pretrained(save_clip(tmp_path))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    inputs = processor(PIL.Image.open(photos[0]), return_tensors="pt")
    expected = network(input_ids=torch.tensor([[1, 2]]), **inputs).image_embeds[0]
    found = answer(f"hf:{tmp_path}", photos[0])
    assert torch.allclose(found / found.norm(), expected, atol=1e-5)


def test_a_multi_label_head_gives_the_probabilities_of_its_pipeline(photos, tmp_path):
    folder = save_vit(tmp_path, problem_type="multi_label_classification")
    pipeline, (model, *_) = in_each_form("image-classification", folder)
    assert model.threshold == 0.5
    found = dict(zip(model.classes, answer(model, photos[0]).tolist(), strict=True))
    assert found == pytest.approx({one["label"]: one["score"] for one in pipeline(photos[0])})


def small_detector():
    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 8, 8), torch.nn.BatchNorm2d(32))
    backbone.out_channels = 32
    anchors = torchvision.models.detection.anchor_utils.AnchorGenerator([[16]], [[1.0]])
    sizes = {"min_size": 32, "max_size": 48, "score_thresh": 0, "detections_per_img": 5}
    return torchvision.models.detection.RetinaNet(backbone, 3, anchor_generator=anchors, **sizes)


def test_a_torchvision_detector_by_name_as_a_module_and_with_weights(photos, tmp_path, monkeypatch):
    network = small_detector()
    monkeypatch.setattr(torchvision.models, "get_model", lambda *_, **__: small_detector())
    monkeypatch.chdir(tmp_path)
    torch.nn.init.normal_((blank := small_detector()).backbone[0].weight)
    (tmp_path / "blank.pkl").write_bytes(pickle.dumps(blank))
    code = "import pathlib, pickle\nnet = pickle.loads(pathlib.Path('blank.pkl').read_bytes())"
    (tmp_path / "mine.py").write_text(code)
    torch.save(network.state_dict(), "tuned.pt")
    by_name = gammacert.load_model("torchvision:retinanet_resnet50_fpn")
    models = (
        by_name,
        gammacert.load_model(network),
        gammacert.load_model("mine.py:net", weights="tuned.pt"),
    )
    preset = torchvision.models.detection.RetinaNet_ResNet50_FPN_Weights.DEFAULT.transforms()
    expected = small_detector().eval()([preset(PIL.Image.open(photos[0]))])[0]
    for model in models:
        found = answer(model, photos[0])
        assert model.task == "detection" and not model.rewritable and len(found["boxes"]) == 5
        torch.testing.assert_close(found, expected)
    assert network.training and by_name.classes[1] == "person"
    with pytest.raises(UsageError, match="anchors"):
        gammacert.load_model("torchvision:retinanet_resnet50_fpn", weights="tuned.pt")


def test_a_fine_tuned_torchvision_segmenter(tmp_path):
    torch.manual_seed(0)
    build = partial(torchvision.models.get_model, weights_backbone=None, num_classes=3)
    network = build("lraspp_mobilenet_v3_large").eval()
    torch.save(network.state_dict(), tmp_path / "tuned.pt")
    path = save(tmp_path / "a.png", noise(40, 44, 3))
    preset = torchvision.models.segmentation.LRASPP_MobileNet_V3_Large_Weights.DEFAULT.transforms()
    model = gammacert.load_model(
        "torchvision:lraspp_mobilenet_v3_large", weights=tmp_path / "tuned.pt"
    )
    with torch.inference_mode():
        expected = network(preset(PIL.Image.open(path))[None])["out"][0]
    torch.testing.assert_close(answer(model, path), expected)
    assert model.task == gammacert.load_model(network).task == "segmentation"


def onnx_model(path, given, outputs, body):
    text = f'<ir_version: 8, opset_import: ["" : 17]> net ({given}) => ({outputs}) {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return gammacert.load_model(path)


@pytest.mark.parametrize(
    ("given", "lead"), [("N,3,2,2", "-1,"), ("2,3,2,2", "2,"), ("N,3,2,2", ""), ("3,2,2", "")]
)
def test_an_onnx_detector_with_or_without_batch_axes(given, lead, tmp_path):
    """Each channel's four values are a box, whose score is their largest."""
    n = "N," if lead else ""
    outputs = f"int64[{n}3] det_classes, float[{n}3,4] det_boxes, float[{n}3] det_scores"
    body = f"""shape = Constant <value_ints = [{lead}3,4]> ()
        det_boxes = Reshape (x, shape)
        det_scores = ReduceMax <axes = [-1], keepdims = 0> (det_boxes)
        det_classes = ArgMax <axis = -1, keepdims = 0> (det_boxes)"""
    model = onnx_model(tmp_path / "net.onnx", f"float[{given}] x", outputs, body)
    assert model.task == "detection" and model.preprocess.size == (2, 2)
    batch = torch.rand(3, 3, 2, 2)
    for network in (model.forward, pickle.loads(pickle.dumps(model.forward))):
        for found, boxes in zip(network(batch), batch.flatten(2), strict=True):
            expected = {"boxes": boxes, "scores": boxes.amax(1), "labels": boxes.argmax(1)}
            torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("rows", [1, 3])
def test_onnx_masks_keep_their_shape(rows, tmp_path):
    body, batch = "y = ArgMax <axis = 1, keepdims = 0> (x)", torch.rand(rows, 3, 2, 4)
    model = onnx_model(tmp_path / "net.onnx", "float[N,3,2,4] x", "int64[N,2,4] y", body)
    assert model.task is None
    for network in (model.forward, model.forward.in_threads(2, 2)):
        assert network(batch).tolist() == batch.argmax(1).tolist()


def test_an_onnx_backbone_gives_its_pooled_output(tmp_path):
    outputs = "float[N,3,2,4] last_hidden_state, float[N,24] pooler_output"
    body, batch = "last_hidden_state = Neg (x) pooler_output = Flatten (x)", torch.rand(2, 3, 2, 4)
    model = onnx_model(tmp_path / "net.onnx", "float[N,3,2,4] x", outputs, body)
    assert model.task == "embedding" and model.forward(batch).tolist() == batch.flatten(1).tolist()
