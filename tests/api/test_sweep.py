"""`sweep` from end to end. Plain loops and flat images, whose answers are known, are the truth."""

import csv
import io
import json
from itertools import product

import nibabel
import numpy as np
import PIL.Image
import pytest
import torch
from scipy import stats

import gammacert
from gammacert import UsageError

from samples import (
    BRIGHTNESS_CODE,
    brightness,
    flat,
    loudness,
    noise,
    project,
    run,
    save_sound,
    save_video,
    tone,
)

LEVELS = np.arange(20, 250, 2)
GREYS, LABELS = flat(*LEVELS), (LEVELS > 127).astype(int)
FIVE = {"gamma": (0.5, 2), "gain": (0.7, 1.4), "contrast": (0.9, 1.1), "exposure": (0.95, 1.05)}
MANY_CORNERS = {"vary": FIVE, "store": "jpeg:90:95", "steps": 1, "seed": 0}


def accuracy_under_gain(gain, rows=slice(None)):
    return np.mean(((np.rint(LEVELS * gain) > 127.5) == LABELS)[rows])


def greys(**options):
    return gammacert.sweep(brightness, GREYS, labels=LABELS, transform="gain", **options)


def test_the_estimates_equal_a_plain_loops_in_at_most_20_passes():
    images = noise(60, 8, 8, 3) // 2 + np.arange(34, 94, dtype=np.uint8)[:, None, None, None]
    labels = (images.mean((1, 2, 3)) > 127.5).astype(int)

    def plain(gain, gamma):
        def saved(image):
            values = np.rint(255 * np.minimum(image / 255 * gain, 1) ** gamma).astype(np.uint8)
            PIL.Image.fromarray(values).save(file := io.BytesIO(), "JPEG", quality=75)
            return np.asarray(PIL.Image.open(file))

        return np.mean([(saved(one).mean() > 127.5) for one in images] == labels)

    vary = {"gain": (0.91, 1.13), "gamma": (0.8, 1.25)}
    found = gammacert.sweep(brightness, images, labels=labels, vary=vary, store="jpeg:75").summary()
    gains, gammas = ([one["value"] for one in found["curves"][name]] for name in vary)
    assert gammas == pytest.approx(1.25 ** np.linspace(-1, 1, 7))
    alone = {"gain": [plain(one, 1) for one in gains], "gamma": [plain(1, one) for one in gammas]}
    for name, expected in alone.items():
        assert [one["estimate"] for one in found["curves"][name]] == pytest.approx(expected)
    corners = {corner: plain(*corner) for corner in product(*vary.values())}
    assert found["worst"]["estimate"] == pytest.approx(min(corners.values()))
    assert corners[tuple(found["worst"]["setting"].values())] == min(corners.values())
    drops = {name: plain(1, 1) - min(points) for name, points in alone.items()}
    assert {one["name"]: one["drop"] for one in found["blame"]} == pytest.approx(drops)
    assert found["blame"][0]["name"] == max(drops, key=drops.get)
    assert found["unchanged"]["estimate"] == 1 and found["passes"] <= 20 * len(images)


def test_the_bounds_are_clopper_pearsons_and_the_gate_uses_the_one_that_was_asked_for():
    results = greys(range=(0.8, 1.25), seed=0)
    worst, average = (results.summary()[key] for key in ("worst", "average"))
    right = round(accuracy_under_gain(0.8) * len(LEVELS))
    assert worst["lower"] == pytest.approx(stats.beta.ppf(0.05, right, len(LEVELS) - right + 1))
    assert results.meets(right / len(LEVELS)) and not results.meets((right + 0.5) / len(LEVELS))
    assert results.meets(0.9, on="average") and not results.meets(0.9)
    expected = np.mean([accuracy_under_gain(one) for one in np.geomspace(0.8, 1.25, 101)])
    others = [greys(range=(0.8, 1.25), seed=seed, steps=1).summary() for seed in range(1, 6)]
    estimates = [average["estimate"], *(one["average"]["estimate"] for one in others)]
    assert np.mean(estimates) == pytest.approx(expected, abs=0.025)
    sure = greys(range=(0.8, 1.25), require=0.5, confidence=0.95)
    assert sure.meets(worst["lower"] - 1e-6) and not sure.meets(worst["lower"] + 1e-6)


def test_a_range_need_not_include_the_neutral_value():
    found = greys(range=(0.5, 0.8)).summary()
    assert [found["curves"]["gain"][end]["value"] for end in (0, -1)] == [0.5, 0.8]
    assert found["worst"]["estimate"] == pytest.approx(accuracy_under_gain(0.5))


def test_without_labels_it_measures_agreement_with_the_unchanged_answer():
    found = gammacert.sweep(brightness, GREYS, transform="gain", range=(0.8, 1.25)).summary()
    assert found["metric"] == "agreement" and found["unchanged"]["estimate"] == 1
    assert found["worst"]["estimate"] == pytest.approx(accuracy_under_gain(0.8))


def test_the_envelopes_are_the_widest_ranges_that_meet_the_requirement(tmp_path):
    gains = 2 ** np.linspace(-1, 1, 7)
    enough = gains[[accuracy_under_gain(one) >= 0.78 for one in gains]]
    assert 1 < len(enough) < 7
    assert accuracy_under_gain(2**-0.25) >= 0.78 > accuracy_under_gain(2**-0.5)
    found = greys(range=(0.5, 2), require=0.78, envelope=True, out=tmp_path).summary()
    assert found["envelope"]["gain"] == pytest.approx(enough[[0, -1]])
    assert found["joint_envelope"]["gain"] == pytest.approx([2**-0.25, 2**0.25])
    assert gammacert.load_run(tmp_path).summary()["joint_envelope"] == found["joint_envelope"]


def test_the_breakdown_has_sensitivity_specificity_and_each_subgroup():
    near = np.abs(LEVELS - 127) < 40
    results = greys(range=(0.8, 1.25), by={"site": np.where(near, "near", "far").tolist()})
    worst = {
        (one["name"], one["metric"]): one["worst"]["estimate"]
        for one in results.summary()["breakdown"]
    }
    expected = {
        ("1", "sensitivity"): accuracy_under_gain(0.8, LABELS == 1),
        ("0", "specificity"): accuracy_under_gain(1.25, LABELS == 0),
        ("site=near", "accuracy"): accuracy_under_gain(0.8, near),
        ("site=far", "accuracy"): 1,
    }
    assert worst == pytest.approx(expected)
    least = min(expected.values())
    assert results.meets(0.5, each=least) and not results.meets(0.5, each=least + 0.01)


def test_a_model_that_loses_every_rare_finding_fails_only_the_gate_on_each():
    levels = np.array([*range(5, 100), *range(130, 135)])
    labels = [[0] if level > 127 else [] for level in levels]

    def finds(batch):
        excess = batch.mean((1, 2, 3)) - 0.5
        return torch.stack([excess, -excess.abs() - 1], 1)[:, :1]

    options = {"task": "multi-label", "threshold": 0, "transform": "gain", "range": (0.9, 1.1)}
    results = gammacert.sweep(finds, flat(*levels), labels=labels, **options)
    assert results.meets(0.9) and not results.meets(0.9, each=0.8)
    weakest = results.summary()["breakdown"][0]
    assert (weakest["metric"], weakest["worst"]["estimate"]) == ("sensitivity", 0)


def test_copies_of_one_patient_do_not_tighten_the_bound():
    images = noise(40, 4, 4, 3) // 4
    options = {"labels": [0] * 40, "range": (0.8, 1.25)}
    alone = gammacert.sweep(brightness, images, **options).summary()["worst"]
    grouped = gammacert.sweep(brightness, images, group=[*"abcd"] * 10, **options).summary()
    assert alone["lower"] == pytest.approx(0.05 ** (1 / 40))
    assert grouped["worst"]["estimate"] == 1 and grouped["worst"]["lower"] <= 0.05 ** (1 / 4)


def test_an_input_that_cannot_be_read_counts_as_wrong(tmp_path):
    model, data = project(tmp_path)
    (data / "0/broken.png").write_text("no picture")
    found = gammacert.sweep(model, data, range=(0.99, 1.01)).summary()
    assert found["unchanged"]["estimate"] == found["worst"]["estimate"] == 0.8


def test_retiring_saves_passes_and_keeps_the_worst_setting():
    staged = gammacert.sweep(brightness, GREYS, labels=LABELS, **MANY_CORNERS).summary()
    whole = gammacert.sweep(brightness, GREYS, labels=LABELS, require_each=0.1, **MANY_CORNERS)
    whole = whole.summary()
    assert staged["passes"] < whole["passes"] and staged["average"] == whole["average"]
    assert staged["worst"]["estimate"] == whole["worst"]["estimate"]
    assert whole["worst"]["lower"] - 0.02 < staged["worst"]["lower"] <= whole["worst"]["lower"]


def test_the_first_inputs_retire_settings_too_but_get_no_bound():
    results = gammacert.sweep(brightness, GREYS, labels=LABELS, limit=100, **MANY_CORNERS)
    assert results.figures.sweep.retired and results.summary()["worst"]["lower"] is None


@pytest.mark.parametrize("kept", [10, 60])
def test_an_interrupted_sweep_is_no_pass_and_resumes_to_the_same_records(tmp_path, kept):
    options = MANY_CORNERS | {"labels": LABELS, "out": tmp_path}
    whole = gammacert.sweep(brightness, GREYS, **options)
    lines = (tmp_path / "results.jsonl").read_text().splitlines(keepends=True)
    lines.sort(key=lambda line: json.loads(line)["stage"])
    (tmp_path / "results.jsonl").write_text("".join(lines[:kept]))
    part = gammacert.load_run(tmp_path)
    assert not part.meets(0.01) and part.summary()["worst"]["lower"] is None
    assert list(gammacert.sweep(brightness, GREYS, **options)) == list(whole)


def test_a_stored_score_that_no_run_can_write_is_refused(tmp_path):
    greys(range=(0.8, 1.25), out=tmp_path)
    first, *others = (tmp_path / "results.jsonl").read_text().splitlines()
    record = json.loads(first)
    record["scores"][3] = None
    (tmp_path / "results.jsonl").write_text("\n".join([json.dumps(record), *others, ""]))
    with pytest.raises(UsageError, match="a score must be"):
        gammacert.load_run(tmp_path)


def test_lost_inputs_are_saved_as_files_that_recur(tmp_path):
    results = greys(range=(0.8, 1.25), store="jpeg:60:90", out=tmp_path)
    lost = [record for record in results if record.counterexample]
    assert len(lost) == 6
    for record in lost:
        pixels = np.asarray(PIL.Image.open(tmp_path / record.counterexample["file"]))
        assert int(pixels.mean() > 127.5) == record.counterexample["prediction"] != record.label


def test_workers_give_the_records_of_one_process(tmp_path):
    (tmp_path / "model.py").write_text(BRIGHTNESS_CODE)
    model, options = f"{tmp_path}/model.py:model", MANY_CORNERS | {"labels": LABELS}
    shared = gammacert.sweep(model, GREYS, workers=2, **options)
    assert list(shared) == list(gammacert.sweep(model, GREYS, **options))


def test_sounds_clips_and_volumes(tmp_path):
    def mean_above_half(batch):
        return brightness(batch.flatten(1)[:, :, None, None])

    for name, level in (("lost", 0.55), ("kept", 0.9)):
        save_sound(tmp_path / f"sounds/{name}.wav", tone(level / 5))
        save_video(tmp_path / f"clips/{name}.mkv", flat(*[round(255 * level)] * 4, side=16))
        (tmp_path / "volumes").mkdir(exist_ok=True)
        voxels = np.full((6, 6, 4), round(1000 * level), np.int16)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / f"volumes/{name}.nii.gz")
    for model, folder, options in (
        (loudness, "sounds", {"preprocess": {"sample_rate": 8000}}),
        (mean_above_half, "clips", {"preprocess": {"frames": 4}}),
        (mean_above_half, "volumes", {"window": (500, 1000)}),
    ):
        out = tmp_path / f"run-{folder}"
        results = gammacert.sweep(
            model, tmp_path / folder, transform="gain", range=(0.7, 1), out=out, **options
        )
        assert results.summary()["worst"]["estimate"] == 0.5
        assert [record.id[:4] for record in results if record.counterexample] == ["lost"]
        assert "gain 0.7" in results.thumbnails()[""]


def test_the_command_gates_and_its_runs_share_a_report_a_comparison_and_a_table(tmp_path):
    model, data = project(tmp_path)
    words = ["--range", 0.5, 2, "--seed", 0, "--out"]
    met = run("sweep", model, data, "--require", 0.75, *words, tmp_path / "old")
    missed = run("sweep", model, data, "--require", 0.76, *words, tmp_path / "new")
    assert (met.exit_code, missed.exit_code) == (0, 1)
    assert "Accuracy at the worst setting" in met.stdout and len(met.stdout.split()) < 250
    run("audit", model, data, *words, tmp_path / "audit")
    page, table = tmp_path / "page.html", tmp_path / "table.csv"
    run("report", tmp_path / "old", tmp_path / "audit", "--out", page)
    assert "Each change alone" in page.read_text() and "Counterexamples" in page.read_text()
    assert run("report", tmp_path / "old", tmp_path / "new", "--max-worse", 0).exit_code == 0
    run("report", tmp_path / "old", tmp_path / "audit", "--out", table, "--range", 0.5, 2)
    header, swept, audited = csv.reader(table.read_text().splitlines())
    assert (header[-2], swept[-2], audited[-2]) == ("Worst", "0.750", "\N{EN DASH}")
