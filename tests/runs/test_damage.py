"""Stored runs that were edited, cut or mixed up."""

import json
import os
import shutil
from pathlib import Path

import pytest

import gammacert
from gammacert import UsageError

from samples import brightness, flat, run, save


@pytest.fixture
def folder(tmp_path):
    """A proof of four inputs on [0.5, 2]."""
    return shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "run")


def refusal(folder):
    done = run("report", folder, "--out", folder.parent / "page.html")
    assert (done.exit_code, done.stdout) == (2, "") and done.stderr.count("\n") == 1
    return done.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "0/black.png"}, "second record"),
        ({"status": "certified"}, "cannot give the status certified"),
        ({"status": "fine"}, "status"),
        ({"status": "error"}, "an error cannot have"),
        ({"upper": 3}, "outside the run's range"),
        ({"lower": [0.5, 0.1, 0.5]}, "outside the run's range"),
        ({"lower": 0}, "above 0"),
        ({"lower": "0.5"}, "lower"),
        ({"lower": float("nan")}, "finite"),
        ({"prediction": True}, "prediction"),
        ({"passes": None}, "passes"),
        ({"counterexample": {"factor": 2}}, "prediction"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_a_record_that_the_run_cannot_have_written_is_refused(change, cause, folder):
    *lines, last = (folder / "results.jsonl").read_text().splitlines()
    lines.append(json.dumps(json.loads(last) | change))
    (folder / "results.jsonl").write_text("\n".join(lines) + "\n")
    message = refusal(folder)
    assert "Line 4" in message and cause in message.partition("another run")[2]


def test_more_records_than_inputs_are_refused(folder):
    with (folder / "results.jsonl").open("a") as file:
        file.write('{"id": "other.png", "status": "undecided"}\n')
    assert "5 records for 4 inputs" in refusal(folder)


def test_a_record_of_other_data_is_refused_on_resuming(tmp_path):
    gammacert.predict(brightness, flat(5, 250), out=tmp_path)
    path = tmp_path / "results.jsonl"
    path.write_text(path.read_text().replace('"id": "1"', '"id": "9"'))
    with pytest.raises(UsageError, match="a record of '9', which the data does not hold"):
        gammacert.predict(brightness, flat(5, 250), out=tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"settings"', '"options"', "settings: Field required"),
        ('"finished": true', '"finished": "no"', "finished"),
        ('"inputs": 4', '"inputs": "4"', "data.inputs"),
        ('"command": "prove"', '"command": "guess"', "command"),
        ("0.5,\n      2.0", "2.0,\n      0.5", "the smaller first"),
    ],
)
def test_a_run_json_with_wrong_keys_or_types_is_refused(old, new, cause, folder):
    (folder / "run.json").write_text((folder / "run.json").read_text().replace(old, new))
    assert cause in refusal(folder).partition("is damaged")[2]


@pytest.mark.parametrize("content", ['{"0/dim.png": {"orig', "[]", '{"0/dim.png": 3}'])
def test_damaged_pictures_are_refused_with_a_remedy_that_works(content, folder):
    (folder / "pictures.json").write_text(content)
    assert "--no-pictures" in refusal(folder)
    assert run("report", folder, "--no-pictures", "--out", folder / "bare.html").exit_code == 0


def test_a_file_name_that_is_not_utf_8_survives_storage(tmp_path):
    name = os.fsdecode(b"caf\xe9.png")
    save(tmp_path / name / name, flat(110)[0])
    gammacert.scan(brightness, tmp_path / name, range=(0.5, 2), out=tmp_path / "run")
    stored = gammacert.load_run(tmp_path / "run")
    assert stored[0].id == name and "caf\\udce9.png" in stored.html()


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "count"}, {"per_channel": True}, {"per_channel": True, "method": "count"}],
)
def test_every_certificate_opens_again(options, tmp_path):
    images = flat(5, 120, 250)
    made = gammacert.certify(brightness, images, range=(0.9, 1.1), out=tmp_path, **options)
    assert gammacert.load_run(tmp_path).records == made.records
