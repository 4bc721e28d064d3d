"""Exports and comparisons, which other people read."""

import base64
import csv
import json
import re
import shutil
from pathlib import Path

import pytest

import gammacert
from gammacert.reports.privacy import PublicText

from samples import brightness, flat, project, run, save

FORMAT_1 = Path(__file__).parents[1] / "runs/format-1"


def shared_text(folder):
    """Everything readable in an export, the plots inside its page included."""
    text = "".join(p.read_text() for p in folder.iterdir() if p.suffix in (".html", ".csv", ".svg"))
    plots = re.findall(r"svg\+xml;base64,([^\"]+)", text)
    return text + "".join(base64.b64decode(plot).decode() for plot in plots)


def test_no_folder_of_this_machine_is_in_a_report_or_comparison(tmp_path):
    home = tmp_path / "Jo O'Secret v1.2 secret"
    home.mkdir()
    model, data = project(home)
    (data / "0/broken.png").write_bytes(b"")
    (home / "steps.toml").write_text("mean = [0, 0, 0]\nstd = [1, 1, 1]")
    runs = [home / "secret-old/run", home / "secret-new/run"]
    for out in runs:
        run(
            "scan",
            model,
            data,
            "--range",
            0.5,
            2,
            "--preprocess",
            home / "steps.toml",
            "--out",
            out,
        )
    gammacert.report(*runs, out=tmp_path / "export")
    text = shared_text(tmp_path / "export") + shared_text(runs[0])
    text += gammacert.load_run(runs[0])._repr_html_()
    assert "secret" not in text.lower() and tmp_path.name not in text
    for kept in ("model.py:model", "steps.toml", "0/dim.png", "Worse in run (2) than in run"):
        assert kept in text


@pytest.mark.parametrize(
    "folder", ["/home/secret/my secret/", "C:\\Users\\secret\\", "../secret/", "\\\\secret\\a\\"]
)
def test_folders_in_an_older_runs_ids_and_reasons_are_left_out(folder, tmp_path):
    stored = shutil.copytree(FORMAT_1, tmp_path / "run")
    first, second, *rest = map(json.loads, (stored / "results.jsonl").read_text().splitlines())
    reason = f"No such file: {folder + 'a.png'!r}, nor {folder}b.png as PNG/JPEG"
    first = {"id": f"{folder}a.png", "status": "error", "reason": reason}
    second["id"] = f"{folder}dim.png"
    second["counterexample"]["file"] = "counterexamples/secret-dim-png-0123.png"
    lines = [json.dumps(record) + "\n" for record in (first, second, *rest)]
    (stored / "results.jsonl").write_text("".join(lines))
    for name in ("page.html", "table.csv"):
        gammacert.report(stored, out=tmp_path / "export" / name, pictures=False)
    assert "secret" not in shared_text(tmp_path / "export")
    with (tmp_path / "export/table.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == ["a.png", "dim.png", "1/pale.png", "1/white.png"]
    assert rows[0]["reason"] == "No such file: 'a.png', nor b.png as PNG/JPEG"


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("results.jsonl", '"id": "', '"id": "other-', "no input ids in common"),
        ("run.json", '"finished": true', '"finished": false', "this run is unfinished"),
        ("run.json", '"transform": "gamma"', '"transform": "gain"', "different transformations"),
    ],
)
def test_runs_that_cannot_be_compared_are_only_shown_side_by_side(file, old, new, cause, tmp_path):
    path = shutil.copytree(FORMAT_1, tmp_path / "new") / file
    path.write_text(path.read_text().replace(old, new))
    done = run("report", FORMAT_1, tmp_path / "new", "--out", tmp_path / "page.html")
    for text in (done.stdout, (tmp_path / "page.html").read_text()):
        assert cause in text and "Worse" not in text


def test_a_comparison_counts_the_inputs_that_the_later_run_lacks(tmp_path):
    runs = [gammacert.predict(brightness, images) for images in (flat(5, 6, 7), flat(5))]
    assert "lacks 2 of the first run's" in str(gammacert.report(*runs, out=tmp_path / "page.html"))
    assert "lacks 2 of the first run's" in (tmp_path / "page.html").read_text()


def test_an_unknown_ending_is_not_made_a_folder(tmp_path):
    done = run("report", FORMAT_1, "--out", tmp_path / "t.docx")
    assert done.exit_code == 2 and ".html, .svg" in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["kids'/a.png", 'a "b"/c.png', "a, /b.png"])
def test_a_relative_path_keeps_its_folders_whatever_they_end_in(name, tmp_path):
    save(tmp_path / "data" / name, flat(120)[0])
    results = gammacert.scan(brightness, tmp_path / "data", label_column="none", range=(0.5, 2))
    public = PublicText({"run": results})
    assert public(name) == name
    assert public("Error in kids'/a.png: no '/home/me/b.png'") == "Error in kids'/a.png: no 'b.png'"
