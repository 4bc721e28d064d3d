"""What earlier releases stored must keep its meaning. The expected values are their own output."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from released import make

import gammacert
from gammacert import UsageError

RUNS = [(version, name) for version, runs in make.RUNS.items() for name in runs]
CERTIFIED = [(one, name) for one, name in RUNS if make.RUNS[one][name].startswith("certify")]
CHECKPOINTS = [(version, name) for version, names in make.TRAININGS.items() for name in names]
# Since 0.2.0 the map method, which double smoothing and `predict` share, draws other factors.
DRAWN_ANEW = [("0.1.0", name) for name in ("certify", "resize", "double", "predict")]
VERDICT = ("id", "status", "label", "prediction", "plain_prediction")


@pytest.fixture(autouse=True)
def _in_the_project(tmp_path, monkeypatch):
    make.make_project(tmp_path)
    monkeypatch.chdir(tmp_path)


def read(version, name):
    return json.loads((make.HERE / version / name).read_text())


def copy_checkpoint(version, name):
    path = Path(f"{name}.safetensors")
    if (stored := make.HERE / version / "models" / path).exists():
        shutil.copy(stored, path)
    else:
        make.rebuild(read(version, f"models/{name}.outline.json"), path)
    return path


def copy_run(version, name):
    """Copy the run to `run`, with any model file that it names, and return what is expected."""
    model = Path(make.RUNS[version][name].split()[1])
    if model.suffix == ".safetensors":
        copy_checkpoint(version, model.stem)
    elif model.suffix == ".onnx":
        shutil.copy(make.HERE / version / "models" / model, model)
    shutil.copytree(make.HERE / version / "runs" / name, "run")
    return read(version, f"runs/{name}.expected.json")


def cut_short(kept):
    """Leave the run as a kill after its first records would, and return their lines."""
    lines = Path("run/results.jsonl").read_text().splitlines(keepends=True)[:kept]
    Path("run/results.jsonl").write_text("".join(lines))
    manifest = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(manifest | {"finished": False}))
    return lines


def repeat(version, name, *more):
    return make.command(*make.RUNS[version][name].split(), "--out", "run", *more)


def files():
    """The run's files, apart from a hidden one that only serves as a lock."""
    return {path: path.read_bytes() for path in Path("run").rglob("[!.]*") if path.is_file()}


def assert_includes(found, expected, tolerance=1e-9, where=""):
    """A later release may add keys, but not drop or change one."""
    if isinstance(expected, dict):
        assert isinstance(found, dict) and not expected.keys() - found.keys(), where
        for key, value in expected.items():
            assert_includes(found[key], value, tolerance, f"{where}.{key}")
    elif isinstance(expected, list):
        assert isinstance(found, list) and len(found) == len(expected), where
        for row, value in enumerate(expected):
            assert_includes(found[row], value, tolerance, f"{where}[{row}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance), where
    else:
        assert found == expected, where


def figures(version, summary):
    """The summary without its advice, and without what the changelog says has changed."""
    left_out = ("notes", "by_range") if version == "0.1.0" else ("notes",)
    kept = {key: value for key, value in summary.items() if key not in left_out}
    if kept.get("by_finding"):
        kept["by_finding"] = [
            {key: value for key, value in finding.items() if key != "held"}
            for finding in kept["by_finding"]
        ]
    return kept


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_a_run_opens_with_its_records_claim_and_figures(version, name):
    expected, before = copy_run(version, name), files()
    results = gammacert.load_run("run")
    assert_includes(make.as_json(list(results)), expected["records"])
    assert results.claim == expected["claim"]
    assert_includes(make.as_json(results.summary()), figures(version, expected["summary"]))
    # Version 0.1.0 listed more ranges in its summary. Each must still have the same accuracy.
    for row in expected["summary"].get("by_range", ()):
        assert results.accuracy(row["range"] and tuple(row["range"])) == row["accuracy"]
    assert files() == before


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_a_run_is_reported(version, name):
    expected, before = copy_run(version, name), files()
    records, accuracy = expected["records"], expected["summary"].get("accuracy")

    gammacert.report("run", out="page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert re.search(r"\w+\.(py|onnx|safetensors)", expected["claim"])[0] in page
    if any(record["counterexample"] for record in records):
        assert "data:image/" in page or name == "sound"

    gammacert.report("run", out="records.csv")
    with open("records.csv", encoding="utf-8-sig", newline="") as file:
        rows = [(row["id"], row["status"]) for row in csv.DictReader(file)]
    assert rows == [(record["id"], record["status"]) for record in records]

    if accuracy is not None:
        gammacert.report("run", out="table.md")
        assert f"| {accuracy:.3f} |" in Path("table.md").read_text("utf-8")
    assert files() == before


def test_a_stored_gate_still_judges_the_bound_for_its_groups():
    summary = copy_run("0.2.0", "grouped")["summary"]
    bound, results = summary["population_lower"], gammacert.load_run("run")
    assert summary["population"]["units"] == 3
    assert bound + 0.01 < summary["accuracy"]
    assert results.meets(bound - 0.01) and not results.meets(bound + 0.01)
    assert "The requirement is 10% of the population, with 80% confidence." in results.html()
    assert gammacert.report("run", out="page.html", require=bound - 0.01).met is True
    assert gammacert.report("run", out="page.html", require=bound + 0.01).met is False


@pytest.mark.parametrize(("version", "name"), CERTIFIED)
def test_a_certified_run_is_served(version, name):
    expected, before = copy_run(version, name), files()
    assert make.served(make.RUNS[version][name], "run") == expected["served"]
    assert files() == before


@pytest.mark.parametrize("version", make.RUNS)
def test_a_run_is_neither_served_nor_resumed_with_another_model(version):
    copy_run(version, "certify")
    cut_short(1)
    before = files()
    Path("networks.py").write_text(make.NETWORKS.replace("[3.0, -3.0]", "[2.0, -2.0]"))
    with pytest.raises(UsageError, match="model"):
        gammacert.predict(make.COLOUR, "images", from_run="run")
    status, printed = repeat(version, "certify")
    assert status == 2 and "model" in printed and files() == before


@pytest.mark.parametrize(("version", "name"), [one for one in RUNS if one[1] != "segmentation"])
def test_a_run_resumes_to_the_verdicts_of_its_release(version, name):
    expected = copy_run(version, name)
    # Nothing but reuse can bring this count into the resumed run.
    [line] = cut_short(1)
    marked = json.loads(line) | {"passes": json.loads(line)["passes"] + 1}
    Path("run/results.jsonl").write_text(json.dumps(marked) + "\n")
    records = [
        record | {"passes": marked["passes"]} if record["id"] == marked["id"] else record
        for record in expected["records"]
    ]

    status, printed = repeat(version, name, *(["--leeway", "0.25"] if name == "detection" else []))
    assert status == 0, printed
    resumed = gammacert.load_run("run")
    found, summary = make.as_json(list(resumed)), make.as_json(resumed.summary())
    assert_includes(found[0], records[0])
    if (version, name) in DRAWN_ANEW:
        records = [{key: record[key] for key in VERDICT} for record in records]
    for new, old in zip(found[1:], records[1:], strict=True):
        # Since 0.3.0 an audit skips the 66 passes of its hunt where the margins are wide.
        if old["status"] == "passed" and new["passes"] == old["passes"] - 66:
            old["passes"] = new["passes"]
            if old["least_margin"] is not None:  # The hunt may have found a thinner one.
                assert new["least_margin"] >= old.pop("least_margin") - 1e-4
    assert_includes(found, records, 1e-4)
    shared = ("finished", "seed", "statuses", "accuracy")
    assert_includes(summary, {k: v for k, v in expected["summary"].items() if k in shared})
    for record in resumed:
        assert not record.counterexample or Path("run", record.counterexample["file"]).is_file()
    assert Path("run/report.html").is_file()
    if "served" in expected:
        assert make.served(make.RUNS[version][name], "run") == expected["served"]


@pytest.mark.parametrize("name", ["detection", "segmentation"])
def test_a_run_under_a_rule_that_has_changed_is_refused_and_left_as_it_is(name):
    copy_run("0.2.0", name)
    cut_short(2)
    before = files()
    status, printed = repeat("0.2.0", name)
    assert status == 2 and "--out" in printed, printed
    assert files() == before and len(gammacert.load_run("run")) == 2


@pytest.mark.parametrize(("version", "name"), CHECKPOINTS)
def test_an_unfinished_checkpoint_loads_and_its_training_resumes(version, name):
    path, options = copy_checkpoint(version, name), make.TRAININGS[version][name]
    expected = read(version, f"models/{name}.expected.json")
    assert_includes(make.checkpoint_behaviour(path, options), expected["behaviour"], 1e-4)
    finished = make.finish_training(path, options)
    assert_includes(finished["epochs"][0], expected["finished"]["epochs"][0])
    assert_includes(finished["epochs"], expected["finished"]["epochs"], 1e-3)
    assert finished["moved"] == pytest.approx(expected["finished"]["moved"], rel=1e-2)
    assert make.checkpoint_behaviour(path, options)["classes"] == expected["behaviour"]["classes"]


def test_an_exported_file_is_taken_without_options():
    shutil.copy(make.HERE / "0.2.0/models/exported.onnx", "exported.onnx")
    expected = read("0.2.0", "models/exported.expected.json")
    assert_includes(make.behaviour("exported.onnx", "photos"), expected, 1e-4)
