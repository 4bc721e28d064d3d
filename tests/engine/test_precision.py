import json

import pytest
import torch

import gammacert

from samples import noise


def watched():
    torch.manual_seed(1)
    model, calls = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 3)), []
    model.register_forward_hook(
        lambda module, batch, logits: calls.append(
            (len(logits), logits.dtype, torch.backends.cudnn.allow_tf32)
        )
    )
    return model, calls


@pytest.mark.parametrize(
    ("precision", "kind"),
    [("bfloat16", torch.bfloat16), ("float16", torch.float16), ("tf32", torch.float32)],
)
def test_a_reduced_precision_runs_and_is_served_at_one_batch_size(precision, kind, tmp_path):
    (model, calls), images = watched(), noise(20, 4, 4, 3)
    options = {"precision": precision, "batch_size": 64, "range": (0.5, 2), "seed": 0}
    results = gammacert.certify(model, images, out=tmp_path, **options)
    assert f"in {precision} (on cpu, in batches of 64)" in results.claim
    assert len(calls) < 20 + results.summary()["passes"] / 40
    gammacert.Smoothed(model, from_run=tmp_path)(images[0])
    gammacert.predict(model, images[0], from_run=tmp_path)
    assert set(calls) == {(64, kind, precision == "tf32")}


def test_a_proof_in_reduced_precision_never_runs_an_input_alone():
    model, calls = watched()
    results = gammacert.prove(
        model, noise(3, 4, 4, 3), range=(0.3, 3), precision="bfloat16", passes=99
    )
    assert len({rows for rows, *_ in calls}) == 1 < calls[0][0] and not results.errors
    assert f"padded to {calls[0][0]} inputs" in results.claim


def test_another_precision_batch_size_or_device_is_another_model(tmp_path):
    (model, _), images = watched(), noise(1, 4, 4, 3)
    options = {"out": tmp_path, "seed": 0, "passes": 60}
    gammacert.certify(model, images, precision="bfloat16", batch_size=8, **options)
    assert gammacert.certify(model, images, precision="bfloat16", **options).finished
    with pytest.raises(gammacert.UsageError, match="precision was bfloat16"):
        gammacert.certify(model, images, **options)
    with pytest.raises(gammacert.UsageError, match="batch_size was 8"):
        gammacert.certify(model, images, precision="bfloat16", batch_size=4, **options)
    with pytest.raises(gammacert.UsageError, match="another smoothed model"):
        gammacert.predict(model, images, from_run=tmp_path, batch_size=4)
    stored = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(stored | {"device": "cuda:0"}))
    with pytest.raises(gammacert.UsageError, match="not the model that"):
        gammacert.predict(model, images, from_run=tmp_path)


def test_a_stored_run_without_a_batch_size_is_served_one_input_a_call(tmp_path):
    (model, calls), images = watched(), noise(1, 4, 4, 3)
    gammacert.certify(model, images, precision="bfloat16", batch_size=1, out=tmp_path, passes=60)
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["settings"]["batch_size"]
    stored["format"], stored["model"]["steps"] = 1, "values in [0, 1], NCHW"  # As 0.1.0 had them.
    (tmp_path / "run.json").write_text(json.dumps(stored))
    gammacert.predict(model, images, from_run=tmp_path)
    assert gammacert.certify(model, images, precision="bfloat16", out=tmp_path, passes=60).finished
    assert {rows for rows, *_ in calls} == {1}
