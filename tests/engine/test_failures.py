"""A failure costs no work, and is blamed on the right thing."""

from urllib.error import HTTPError

import numpy as np
import pytest
import torch

import gammacert

from samples import brightness, flat, project, run


def failing(error, level):
    """`brightness`, which raises on an image of this level for as long as `errors` holds any."""
    errors = [error]

    def model(batch):
        if errors and (batch[:, 0, 0, 0] == level / 255).any():
            raise errors[0]
        return brightness(batch)

    return model, errors


def http_error(status):
    return HTTPError("endpoint", status, "refused", {}, None)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        RuntimeError("CUDA error: unspecified launch failure"),
        ConnectionResetError(),
        http_error(503),
        SystemExit(0),
    ],
)
def test_a_passing_failure_stops_the_run_and_the_same_call_resumes(error, first, tmp_path):
    model, errors = failing(error, 0)
    images = flat(0, 250) if first else flat(250, 0)
    with pytest.raises(gammacert.StoppedError) as stopped:
        gammacert.predict(model, images, out=tmp_path, seed=0)
    assert "layout" not in str(stopped.value)
    errors.clear()
    assert [one.status for one in gammacert.predict(model, images, out=tmp_path, seed=0)] == [
        "predicted"
    ] * 2


@pytest.mark.parametrize("error", [ValueError("too dark"), http_error(400)])
def test_a_rerun_tries_errors_again_and_keeps_the_order(error, tmp_path):
    model, errors = failing(error, 0)

    def predictions():
        results = gammacert.predict(model, flat(250, 0, 251), out=tmp_path, seed=0)
        assert results.records == gammacert.load_run(tmp_path).records
        return [one.prediction for one in results]

    assert predictions() == [1, None, 1]
    errors.clear()
    assert predictions() == [1, 0, 1]


@pytest.mark.parametrize("error", ["SystemExit(0)", "MemoryError"])
def test_the_command_stops_with_status_4(error, tmp_path):
    (tmp_path / "stops.py").write_text(
        f"def model():\n    def forward(batch):\n        raise {error}\n    return forward\n"
    )
    done = run("scan", f"{tmp_path / 'stops.py'}:model", project(tmp_path)[1])
    assert done.exit_code == 4 and "Stopped" in done.stderr


def test_an_exported_module_runs():
    class Brightness(torch.nn.Module):
        def forward(self, batch):
            return brightness(batch)

    rows = ({0: torch.export.Dim("rows")},)
    module = torch.export.export(
        Brightness(), (torch.rand(2, 3, 4, 4),), dynamic_shapes=rows
    ).module()
    assert [one.prediction for one in gammacert.predict(module, flat(5, 250), seed=0)] == [0, 1]


def test_a_huge_image_without_a_resize_is_an_error_record():
    huge = np.broadcast_to(np.uint8(9), (6000, 6000, 3))
    results = gammacert.predict(brightness, [huge, flat(250)[0]], seed=0)
    assert "resiz" in results[0].reason and results[1].prediction == 1


def test_a_very_long_sound_without_a_length_is_an_error_record():
    def loud(batch):
        return batch.amax((1, 2))

    sounds = [
        gammacert.Sound(np.broadcast_to(np.float32(0.5), (2, n)), 8000) for n in (17 * 10**6, 80)
    ]
    results = gammacert.predict(loud, sounds, threshold=0.01, seed=0)
    assert "`length`" in results[0].reason and results[1].prediction == 1
    assert "`length`" in gammacert.predict(loud, sounds[:1], threshold=0.01)[0].reason


@pytest.mark.parametrize(
    "error",
    [
        "cuDNN error: CUDNN_STATUS_NOT_SUPPORTED",
        "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling cublasSgemm",
        "GET was unable to find an engine to execute this computation",
    ],
)
def test_an_error_that_only_large_batches_cause_shrinks_them_for_good(error):
    refusals = []

    def model(batch):
        if len(batch) > 9:
            refusals.append(len(batch))
            raise RuntimeError(error)
        return brightness(batch)

    images, options = flat(5, 110, 150, 250), {"method": "count", "passes": 500, "seed": 0}
    found = gammacert.certify(model, images, batch_size=256, **options)
    assert found.records == gammacert.certify(brightness, images, **options).records
    assert 0 < len(refusals) < 12


def test_an_input_that_is_at_fault_does_not_shrink_the_batches():
    model, _ = failing(ValueError("too dark"), 0)
    sizes, images = [], flat(250, 0, 251, 252)
    options = {"method": "count", "passes": 500, "batch_size": 64, "seed": 0}
    found = gammacert.certify(
        lambda batch: sizes.append(len(batch)) or model(batch), images, **options
    )
    assert [one.status == "error" for one in found] == [False, True, False, False]
    assert 64 in sizes[-4:]
