"""The manual's examples, run as they are written, on small stand-ins for the user's files."""

import csv
import importlib
import io
import json
import re
import shlex
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from operator import attrgetter
from pathlib import Path

import nibabel
import numpy as np
import onnx.parser
import PIL.Image
import pytest
import timm
import torch
from safetensors.torch import save_file
from task_models import save_detr, save_dino, save_segformer

import gammacert
from gammacert.runs.cluster import Cluster

from samples import (
    BRIGHTNESS_CODE,
    checkpoint,
    flat,
    noise,
    project,
    run,
    save,
    save_dicom,
    save_onnx,
    save_parquet,
    save_sound,
    save_transformer,
    save_video,
    tone,
)

ROOT = Path(__file__).parent.parent


def follow(page):
    """A block that starts with a file's name in a comment is that file."""
    variables, scope, ran = {}, {}, 0
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.S):
        if name := re.match(r"# (\S+\.(?:toml|py))\n", text):
            Path(name[1]).write_text(text)
        elif language == "python":
            exec(text, scope)
            ran += 1
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            variables.update(re.findall(r'^(\w+)="(.*)"$', line))
            if line.startswith("gammacert "):
                line = re.sub(r"\$(\w+)", lambda found: variables[found[1]], line.split(" > ")[0])
                done = run(*shlex.split(line, comments=True)[1:])
                assert done.exit_code == 0, f"{line}\n{done.output}"
                ran += 1
    assert ran


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def small_timm(monkeypatch):
    """A tiny network in place of any that timm is asked for, so that nothing is downloaded."""
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **sizes: seeded(create, **sizes)
    )
    return create


def seeded(create, **sizes):
    torch.manual_seed(0)
    return create("test_resnet", **sizes)


def test_the_readme(small_timm):
    save(Path("photos/a.png"), noise(60, 80, 3) // 32 * 32)
    follow("README.md")
    assert Path("run/report.html").exists()


def test_the_demo(small_timm):
    done = run("demo")
    assert done.exit_code == 0 and "of 6)" in done.stdout
    assert Path("gammacert-demo/report.html").exists()


def test_photos_and_a_release_gate(small_timm):
    for name, level in (("cat", 30), ("dog", 220)):
        save(Path(f"photos/{name}/a.jpg"), flat(level, side=240)[0])
    save_file(small_timm("test_resnet", num_classes=2).state_dict(), "tuned.safetensors")
    save_onnx("model.onnx", np.tile([-1.0, 1.0], (224 * 224 * 3, 1)), (4, 224, 224, 3))
    follow("docs/how-to-photos.md")
    assert "0 of the 2 inputs" in Path("changes/report.html").read_text()


def test_medical_images():
    """The model finds bright images, and 29 patients are the fewest for a bound of 90%."""
    pixels = np.random.default_rng(0).integers(3500, 4096, size=(40, 40)).astype(np.uint16)
    save_dicom(Path("a.dcm"), pixels, colours="MONOCHROME1")
    save(Path("c.tif"), pixels * 16)
    rows = ["file,label,patient", "a.dcm,normal,0", "c.tif,finding,1"]
    for patient in range(1, 29):
        save(Path(f"{patient}.png"), pixels * 16 + patient)
        rows.append(f"{patient}.png,finding,{patient}")
    Path("labels.csv").write_text("\n".join(rows))
    weights = {"0.weight": torch.ones(4, 1, 5, 5), "0.bias": torch.zeros(4)}
    torch.save(weights | {"3.weight": torch.ones(1, 196), "3.bias": -torch.ones(1)}, "weights.pt")
    follow("docs/how-to-medical.md")
    page = Path("shared.html").read_text()
    assert "29 groups" in page and "image/png" not in page


def test_notebooks():
    save_transformer("my-team/my-model")
    save_parquet(
        Path("data/test-00000-of-00001.parquet"), noise(3, 9, 9, 3), [0, 1, 0], ["dog", "cat"]
    )
    follow("docs/how-to-notebook.md")
    assert Path("comparison/accuracy.svg").exists()


def test_models_of_other_frameworks_and_endpoints(monkeypatch):
    """The endpoint finds an image bright or dark, and runs on a free port of this machine."""
    keras, asked = importlib.import_module("keras"), []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            asked.append(level := np.mean(PIL.Image.open(io.BytesIO(body))) / 255)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"scores": [1 - level, level]}).encode())

    for name, level in (("cat", 30), ("dog", 220)):
        save(Path(f"photos/{name}/a.png"), flat(level, side=20)[0])
    layers = keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)
    keras.Sequential([keras.Input((224, 224, 3)), *layers]).save("model.keras")
    save_onnx("model.onnx", np.tile([-1.0, 1.0], (224 * 224 * 3, 1)), (1, 3, 224, 224))
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        monkeypatch.setenv("MODEL_URL", f"http://127.0.0.1:{server.server_port}/predict")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            follow("docs/models.md")
        finally:
            server.shutdown()
    for name in ("composed", "keras-run", "served"):
        assert not gammacert.load_run(name).errors, name
    assert gammacert.load_run("served").summary()["worst"]["estimate"] == 1
    assert pytest.approx(220 / 255) in asked


def test_double_smoothing():
    checkpoint(Path("model.safetensors"))
    for folder in ("images", "new-images"):
        save(Path(folder, "a.png"), noise(32, 32, 3))
    follow("docs/double-smoothing.md")
    assert Path("errors/conversion-error.png").exists()


def test_training():
    for name, level in (("cat", 30), ("dog", 220)):
        for split in ("train", "test"):
            save(Path(f"{split}/{name}/a.png"), flat(level, side=32)[0])
    layers = {"0": torch.nn.Conv2d(3, 8, 3), "4": torch.nn.Linear(8, 2)}
    torch.save(torch.nn.ModuleDict(layers).state_dict(), "weights.pt")
    follow("docs/training.md")
    assert Path("robust.safetensors").exists() and Path("after/report.html").exists()


def test_transformations():
    checkpoint(Path("model.safetensors"))
    save(Path("images/a.png"), noise(32, 32, 3) // 3 + 80)
    follow("docs/transformations.md")
    assert Path("region.png").exists()


def test_own_changes():
    checkpoint(Path("model.safetensors"))
    save(Path("images/a.png"), noise(32, 32, 3) // 3 + 80)
    follow("docs/own-changes.md")
    assert Path("own/report.html").exists()


def test_sound_and_video(small_timm):
    for name, peak in (("quiet", 0.01), ("loud", 0.2)):
        save_sound(Path(f"sounds/{name}/a.wav"), tone(peak))
    rows = "file,label,speaker\nsounds/quiet/a.wav,quiet,A\nsounds/loud/a.wav,loud,A\n"
    Path("recordings.csv").write_text(rows)
    save_video(Path("clips/a.mkv"), noise(3, 16, 16, 3))
    follow("docs/sound-and-video.md")
    assert Path("run/report.html").exists()


def test_tasks():
    save_detr("facebook/detr-resnet-50")
    save_dino("facebook/dinov2-small")
    save_segformer("nvidia/segformer-b0-finetuned-ade-512-512")
    save(Path("photos/a.png"), noise(8, 8, 3) // 64 * 40 + 80)
    save_onnx("age.onnx", np.ones((192, 1)), ("n", 3, 8, 8))
    save(Path("xrays/a.png"), np.full((8, 8), 110, np.uint8))
    save_onnx("chest.onnx", np.full((64, 2), 1 / 64), ("n", 1, 8, 8))
    Path("findings.csv").write_text("file,effusion,nodule\nxrays/a.png,1,0\n")
    Path("scans").mkdir()
    nibabel.save(nibabel.Nifti1Image(np.int16(noise(8, 8, 3)) - 100, np.eye(4)), "scans/a.nii")
    graphs = {
        # One box, whose score is the image's mean.
        "yolo": """(float[1,3,640,640] x) => (float[1,5,2] y) {
            box = Constant <value = float[1,4,2] {99, 99, 99, 99, 50, 50, 50, 50}> ()
            shape = Constant <value_ints = [1, 1, 2, -1]> ()
            halves = Reshape (x, shape)
            score = ReduceMean <axes = [3], keepdims = 0> (halves)
            y = Concat <axis = 1> (box, score) }""",
        "liver": """(float[N,1,8,8] x) => (float[N,2,8,8] y) {
            other = Cos (x)
            twice = Add (x, x)
            y = Concat <axis = 1> (other, twice) }""",
    }
    for name, graph in graphs.items():
        text = f'<ir_version: 8, opset_import: ["" : 17]> net {graph}'
        onnx.save(onnx.parser.parse_model(text), f"{name}.onnx")
    follow("docs/tasks.md")
    for name in ("detr", "masks", "dino", "yolo", "age", "chest", "liver", "counts"):
        assert not gammacert.load_run(name).errors, name
    assert "lost finding: effusion" in Path("chest/report.html").read_text()


def test_the_page_on_speed_gives_the_cluster_its_options(monkeypatch):
    """Real workers are tested with the runs, on loopback."""
    asked = []
    monkeypatch.setattr(
        Cluster,
        "joined",
        lambda plan: nullcontext(asked.append(attrgetter("workers", "ray")(plan.subject.request))),
    )
    checkpoint(Path("model.safetensors"))
    save(Path("images/a.png"), noise(32, 32, 3))
    follow("docs/speed.md")
    assert asked == [(8, None), (None, "head-node:6379")]


def test_reports():
    model, data = project(Path())
    for name in ("run", "old"):
        assert run("prove", model, data, "--range", 0.9, 1.1, "--out", name).exit_code == 0
    # The pale image, at 150, falls below the new threshold of 0.57 from a gamma of 1.06.
    Path("model.py").write_text(BRIGHTNESS_CODE.replace("0.5", "0.57"))
    run("prove", model, data, "--range", 0.9, 1.1, "--out", "new")
    follow("docs/runs.md")
    worse = csv.DictReader(Path("changes/worse.csv").read_text("utf-8-sig").splitlines())
    assert [row["id"] for row in worse] == ["1/pale.png"]


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
                assert anchor in slugs, (page.name, target, anchor)
