"""Audits and runs with several changes, through the API and the command."""

import json
import shlex

import numpy as np
import PIL.Image
import pytest
import torch

import gammacert
from gammacert import Sound, UsageError, Video

from samples import brightness, flat, loudness, noise, project, run, tone

BOTH = {"gain": (0.9, 1.1), "gamma": (0.9, 1.1)}
FLAGS = ("--vary", "gain=-1dB:1dB", "--vary", "gamma=0.9:1.1")
DIM = "def dim(values, factor):\n    return values / factor\n"


def test_a_16_bit_image_and_16_bit_sound_take_at_most_210_passes():
    image = np.random.default_rng(0).integers(20000, size=(32, 32), dtype=np.uint16)
    sound = Sound(np.rint(tone(0.5)[:, 0] * 32767).astype(np.int16), 8000)
    for model, data in ((brightness, image), (loudness, sound)):
        record = gammacert.audit(model, data, range=(0.8, 1.25), seed=0)[0]
        assert record.status == "passed" and record.passes <= 210


def test_integers_are_rounded_and_floats_are_not():
    # At a gain of 1.002, a level of 127.4 passes 127.5, while one of 127 rounds back.
    options = {"transform": "gain", "range": (1, 1.002), "seed": 0}
    assert gammacert.audit(brightness, flat(127), **options)[0].status == "passed"
    floats = np.full((4, 4, 3), 127.4 / 255)
    assert gammacert.audit(brightness, floats, **options)[0].status == "refuted"


@pytest.mark.parametrize("verb", [gammacert.audit, gammacert.scan])
def test_two_changes_that_hold_alone_fail_together(verb, tmp_path):
    # 110 becomes at most 121 under either, and 131 under both.
    for name, span in BOTH.items():
        assert verb(brightness, flat(110), vary={name: span}, seed=0).accuracy() == 1
    results = verb(brightness, flat(110, 30), vary=BOTH, rounding="nearest", seed=0, out=tmp_path)
    found = results[0].counterexample
    level = round(255 * (110 / 255 * found["factor"]["gain"]) ** found["factor"]["gamma"])
    assert np.asarray(PIL.Image.open(tmp_path / found["file"])).max() == level > 127
    assert [results.holds(record) for record in results] == [False, True]
    assert results.scope == "gain in [0.9, 1.1] and gamma in [0.9, 1.1]"
    assert results.scope in results.claim and results.scope in str(results)
    assert results.accuracy() == results.summary()["accuracy"] == 0.5
    assert "image/png" in results.html() and gammacert.load_run(tmp_path).records == results.records


def test_a_scan_grows_each_side_to_its_own_range():
    vary = {"gain": (0.5, 1.1), "gamma": (0.9, 1)}
    record = gammacert.scan(brightness, flat(30), vary=vary)[0]
    assert (record.status, record.lower, record.upper) == ("observed", [0.5, 0.9], [1.1, 1])


def test_channels_clips_and_chains_on_sound_are_audited():
    def redder(batch):
        return batch.mean((2, 3))[:, :2]

    image = flat(100)[0] + np.uint8([10, 0, 0])
    found = gammacert.audit(redder, image, range=(0.8, 1.25), per_channel=True)[0].counterexample
    assert found["factor"][0] > found["factor"][1]
    clips = [Video(flat(110, 110)), Video(flat(30, 30))]
    results = gammacert.audit(brightness, clips, vary=BOTH, seed=0)
    assert [record.status for record in results] == ["refuted", "passed"]
    # A peak of 0.3 stays above 0.1 under either halving, and not under both.
    for other in ("volume", lambda samples, factor: samples * factor):
        vary = {"gain": (0.5, 1), other: (0.5, 1)}
        record = gammacert.audit(loudness, Sound(tone(0.3)[:, 0], 8000), vary=vary)[0]
        assert list(record.counterexample["factor"].values()) == [0.5, 0.5]


def test_records_do_not_depend_on_the_batch_size():
    def outcomes(size):
        results = gammacert.audit(brightness, noise(4, 8, 8, 3) // 2, vary=BOTH, batch_size=size)
        return [(record.status, record.passes) for record in results]

    # The original twice, no change, 4 corners, 135 draws and the weakest again. No hunt is needed.
    assert outcomes(1) == outcomes(7) == outcomes(None) == [("passed", 2 + 1 + 4 + 135 + 1)] * 4


def test_a_range_may_leave_out_the_neutral_value_and_the_original_stays_the_reference():
    """Level 150 is pale as it is, and dark at every gamma from 1.31."""
    results = gammacert.audit(brightness, flat(150, 250), vary={"gamma": (1.5, 2)})
    assert [record.status for record in results] == ["refuted", "passed"]
    assert 1.5 <= results[0].counterexample["factor"]["gamma"] <= 2


def test_a_random_model_is_refused():
    with pytest.raises(UsageError, match="same twice"):
        gammacert.audit(lambda x: brightness(x + torch.rand_like(x)), flat(30), range=(0.8, 1.25))


def test_an_audit_says_nothing_about_a_narrower_range(tmp_path):
    results = gammacert.audit(brightness, flat(10), labels=[0], range=(0.5, 2), out=tmp_path / "a")
    assert results.accuracy() == results.accuracy((0.5, 2)) == 1 and results[0].interval is None
    assert [row["range"] for row in results.summary()["by_range"]] == [(0.5, 2)]
    assert "Audited accuracy on [0.5, 2]" in str(results) and "svg" not in results.html()
    with pytest.raises(UsageError, match="as a whole"):
        results.accuracy((0.8, 1.25))
    narrow = gammacert.audit(brightness, flat(10), range=(0.8, 1.25))
    assert "not compared" in str(gammacert.report(results, narrow, out=tmp_path / "report"))


def test_runs_with_the_same_changes_are_compared(tmp_path):
    before = gammacert.audit(brightness, flat(30, 90), vary=BOTH)
    after = gammacert.audit(lambda batch: brightness(batch + 0.1), flat(30, 90), vary=BOTH)
    assert gammacert.report(before, after, out=tmp_path).worse == {"run 2": [after[1]]}


def test_the_gate_the_repeated_command_and_resuming_follow_the_changes(tmp_path):
    (tmp_path / "own.py").write_text(DIM)
    own = ("--vary", f"{tmp_path / 'own.py'}:dim=0.99:1.01")
    words = ("audit", *project(tmp_path), "--out", tmp_path / "run")
    done = run(*words, *FLAGS, *own, "--require", 0.6, "--json")
    assert done.exit_code == 1 and json.loads(done.stdout)["accuracy"] == 0.5
    assert "on gain in [-1dB, +1dB] and gamma" in done.stderr
    line = shlex.split(gammacert.load_run(tmp_path / "run").command_line())[1:]
    line = [word.replace("0.9:1.1", ".9:1.10") for word in line]
    again = run(*line, "--out", tmp_path / "run", "--require", 0.5)
    assert again.exit_code == 0 and "Resuming after 4" in again.stderr
    assert "different run" in run(*words, *own, *FLAGS).stderr
    (tmp_path / "own.py").write_text(DIM.replace("/", "*"))
    assert "transform_code was" in run(*words, *FLAGS, *own).stderr


@pytest.mark.parametrize(
    ("verb", "edit"),
    [
        (gammacert.audit, {"lower": 0.9, "upper": 1.1}),
        (gammacert.audit, {"status": "proved"}),
        (gammacert.audit, {"counterexample": {"factor": 1.0, "prediction": 1, "file": None}}),
        (gammacert.scan, {"upper": [1.1, 1.2]}),
    ],
)
def test_a_record_that_the_run_cannot_have_written_is_refused(verb, edit, tmp_path):
    record = verb(brightness, flat(30), vary=BOTH, out=tmp_path)[0]
    (tmp_path / "results.jsonl").write_text(json.dumps(json.loads(record.to_json()) | edit) + "\n")
    with pytest.raises(UsageError, match="Line 1"):
        gammacert.load_run(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("prove", *FLAGS), "use `audit`"),
        (("certify", *FLAGS), "use `audit`"),
        (("certify", "--store", "jpeg:75"), "Use `audit`"),
        (("certify", "--store", "lossless"), "double-smoothing"),
        (("prove", "--per-channel", "--range", 0.9, 1.1), "Use `audit"),
        (("audit", *FLAGS, "--range", 0.9, 1.1), "Leave out --range"),
        (("scan", *FLAGS, "--transform", "gain"), "Leave out --range"),
        (("scan", *FLAGS, "--smoothed"), "plain model"),
        (("audit",), "needs the factors"),
        (("audit", *FLAGS, "--tolerance", 5), "For 5% use 0.05"),
        (("audit", "--vary", "gamma"), "with its range"),
        (("scan", "--vary", "gamma=1.1:2"), "leaves out 1"),
        (("prove", "--range", 1.1, 2), "leaves out 1"),
        (("certify", "--range", 1.1, 2), "leaves out 1"),
        (("audit", *FLAGS, "--vary", "gamma=0.5:2"), "gamma twice"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_with_the_remedy(words, message, tmp_path):
    done = run(words[0], *project(tmp_path), *words[1:])
    assert done.exit_code == 2 and message in done.stderr


def test_double_smoothing_takes_a_lossless_store():
    options = {"method": "double-smoothing", "noise": 0.25, "range": (0.9, 1.1), "seed": 0}
    stored = gammacert.certify(brightness, flat(10), store="lossless", **options)
    assert stored[0].status == "certified" and "stored losslessly" in stored.claim


def test_a_proof_that_would_take_too_long_points_to_audit(tmp_path):
    model, _ = project(tmp_path)
    np.save(tmp_path / "deep.npy", np.arange(0, 65536, 64, dtype=np.uint16).reshape(32, 32))
    done = run("prove", model, tmp_path / "deep.npy", "--range", 0.5, 2, "--passes", 8)
    assert "`audit` takes about 150 passes" in done.stderr


def test_an_export_names_no_folder_of_a_varied_file(tmp_path):
    (own := tmp_path / "Jo's secret: folder" / "own.py").parent.mkdir()
    own.write_text(DIM)
    vary = {"gamma": (0.9, 1.1), f"{own}:dim": (0.5, 2)}
    results = gammacert.audit(brightness, flat(110), vary=vary, out=tmp_path / "run")
    for file in gammacert.report(results, out=tmp_path / "shown").files:
        assert "own.py:dim" in file.read_text("utf-8") and "secret" not in file.read_text("utf-8")
