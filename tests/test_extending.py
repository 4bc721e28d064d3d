"""Each kind of part can be added from outside the package, with one class and one registry line."""

import io
from dataclasses import dataclass

import numpy as np
import PIL.Image
import pytest
import torch

import gammacert
from gammacert.criteria.comparison import Comparison
from gammacert.criteria.registry import CRITERIA
from gammacert.methods.method import ask_plain, certificate, takes
from gammacert.methods.registry import METHODS
from gammacert.methods.smoothed import Certifier
from gammacert.options import Option
from gammacert.pipeline.codecs.registry import STORAGES
from gammacert.pipeline.queries import InputInfo, Query
from gammacert.pipeline.storage import Storage
from gammacert.pipeline.transforms.registry import TRANSFORMS
from gammacert.pipeline.transforms.transform import Pointwise, Transform
from gammacert.theory.axes import Axis
from gammacert.theory.certificates import certified_interval
from gammacert.theory.intervals import Interval

from samples import brightness, flat, project, run


class InverseGamma(Pointwise):
    """Gamma of the negative, so that a factor above 1 brightens."""

    name = "inverse-gamma"

    def apply(self, values, factors):
        return 1 - (1 - values) ** factors

    def for_smoothing(self, distribution):
        return self

    def info(self, values, lowest):
        return InputInfo(Interval(0.1, 2), ("underflow", "underflow"))


def test_a_transformation(monkeypatch, tmp_path):
    monkeypatch.setitem(TRANSFORMS, "inverse-gamma", InverseGamma)
    options = {"transform": "inverse-gamma", "range": (0.5, 2), "seed": 0}
    # 1 - (155 / 255) ** factor passes one half at 1.392.
    scanned = gammacert.scan(brightness, flat(100), rounding="nearest", **options)[0]
    assert scanned.counterexample["factor"] == 1.4
    certified = gammacert.certify(brightness, flat(20, 100), out=tmp_path, **options)
    assert [record.status for record in certified] == ["certified", "uncertified"]
    assert gammacert.Smoothed(brightness, from_run=tmp_path)(flat(20, 240)) == [0, 1]
    assert gammacert.Augmentation("inverse-gamma")(torch.ones(2, 3, 4, 4)).min() == 1
    with pytest.raises(gammacert.UsageError, match="rounding does to inverse-gamma is not known"):
        gammacert.prove(brightness, flat(100), **options)


class Haze(Pointwise):
    """Adds a number of levels."""

    name, axis = "haze", Axis(neutral=0, scale="linear", unit="lv", least=-255, most=255)

    def apply(self, values, amounts):
        return values + amounts / 255


def test_a_change_whose_neutral_value_is_zero(monkeypatch, tmp_path):
    monkeypatch.setitem(TRANSFORMS, "haze", Haze)
    vary = {"haze": (-5, "10lv"), "gamma": (0.99, 1.01)}
    results = gammacert.audit(brightness, flat(110, 120), vary=vary, out=tmp_path, seed=0)
    assert [record.status for record in results] == ["passed", "refuted"]
    assert results[1].counterexample["factor"]["haze"] == 10
    alone = gammacert.audit(brightness, flat(130), transform="haze", range=(-5, 0))
    assert alone[0].counterexample["factor"] == -5 and "haze in [-5lv, 0lv]" in alone.claim
    with pytest.raises(gammacert.UsageError, match="not a change by a factor"):
        gammacert.prove(brightness, flat(130), transform="haze", range=(-5, 0))
    # The stored run holds its axes, so it is reported without the class.
    monkeypatch.delitem(TRANSFORMS, "haze")
    stored = gammacert.load_run(tmp_path)
    assert "at haze 10lv" in str(stored) and "--vary haze=-5lv:10lv" in stored.command_line()


class Flicker(Transform):
    """Adds one random offset, of at most so many levels either way."""

    name, axis, draws_noise = "flicker", Axis(neutral=0, scale="linear", least=0), True

    def apply(self, values, amounts):
        return values + amounts * self.rng.uniform(-1, 1) / 255


def test_a_random_change_whose_counterexample_recurs_from_its_seed(monkeypatch, tmp_path):
    monkeypatch.setitem(TRANSFORMS, "flicker", Flicker)
    results = gammacert.audit(brightness, flat(100, 115), vary={"flicker": (20, 20)}, out=tmp_path)
    assert [record.status for record in results] == ["passed", "refuted"]
    found = results[1].counterexample
    level = round(115 + 20 * np.random.default_rng(found["seed"]).uniform(-1, 1))
    assert level > 127 and (np.asarray(PIL.Image.open(tmp_path / found["file"])) == level).all()


class FewBits(Storage):
    lossy, axis = True, Axis(None, "whole", least=1, most=8)

    def describe(self):
        return f"with bits {self.qualities}"

    def encode(self, signal):
        dropped = 8 - self.quality
        PIL.Image.fromarray(signal.pixels >> dropped << dropped).save(file := io.BytesIO(), "PNG")
        return ".png", file.getvalue()


def test_a_storage_format_with_a_varied_quality(monkeypatch, tmp_path):
    def pale(batch):
        return brightness(batch - 0.2)

    monkeypatch.setitem(STORAGES, "bits", FewBits)
    # The model's border is at 178.5. With 4 bits 190 becomes 176, and with 5 bits 184.
    options = {"range": (1, 1), "seed": 0}
    results = gammacert.audit(pale, flat(190, 250), store="bits:4:8", out=tmp_path, **options)
    assert [record.status for record in results] == ["refuted", "passed"]
    assert results[0].counterexample["factor"] == {"gamma": 1, "bits": 4}
    assert np.asarray(PIL.Image.open(tmp_path / results[0].counterexample["file"])).max() == 176
    assert "bits in [4, 8]" in results.scope and "--store bits:4:8" in results.command_line()
    assert gammacert.audit(pale, flat(190), store="bits:5:8", **options)[0].status == "passed"


class TwoBits(Storage):
    name, lossy = "two-bits", True

    def describe(self):
        return "in two bits"

    def encode(self, signal):
        PIL.Image.fromarray(signal.pixels // 64 * 85).save(file := io.BytesIO(), "PNG")
        return ".png", file.getvalue()


@pytest.mark.parametrize("verb", [gammacert.scan, gammacert.prove])
def test_a_storage_step(verb, monkeypatch, tmp_path):
    def pale(batch):
        return brightness(batch - 0.2)

    monkeypatch.setitem(STORAGES, "two-bits", TwoBits)
    # The model's border is at 178.5. Stored, 185 becomes 170, and 200 does from a gamma of 1.18.
    results = verb(pale, flat(185, 200, 250), range=(0.8, 1.25), store="two-bits", out=tmp_path)
    assert [record.status == "refuted" for record in results] == [True, True, False]
    assert results[0].counterexample["factor"] == 1 and results[0].interval is None
    assert np.asarray(PIL.Image.open(tmp_path / results[1].counterexample["file"])).max() == 170
    assert "stored in two bits" in results.claim


class SameOrder(Comparison):
    def describe(self):
        return "The answer holds if the outputs keep their order."

    def margin(self, original, changed):
        return float(np.diff(changed[np.argsort(original)]).min())


@pytest.mark.parametrize("verb", [gammacert.scan, gammacert.prove])
def test_a_criterion(verb, monkeypatch):
    def model(batch):
        mean = batch.mean((1, 2, 3))
        return torch.stack([mean, torch.full_like(mean, 0.5), mean + 5], 1)

    monkeypatch.setitem(CRITERIA, "ranking", SameOrder)
    # The largest output never changes. The other two swap for 110, at a gamma of 0.82.
    results = verb(model, flat(110, 30), range=(0.8, 1.25), task="ranking")
    assert [record.status == "refuted" for record in results] == [True, False]
    assert "keep their order" in results.claim
    with pytest.raises(gammacert.UsageError, match="vote among classes"):
        gammacert.certify(model, flat(30), task="ranking")


@dataclass(frozen=True)
class SameBand(Comparison):
    """The answer is a number, of which only the band counts. A label is a range such as 0..50."""

    width: float = 10.0

    options, labels = (Option("width", float, "How wide a band is (10)."),), "own"

    def describe(self):
        return f"The answer holds if it stays in its band of {self.width:g}."

    def margin(self, original, changed):
        start = original // self.width * self.width
        return float(min(changed - start, start + self.width - changed))

    def read_label(self, label):
        return tuple(map(float, label.split("..")))

    def score_against(self, answer, label):
        return float(label[0] <= answer <= label[1])


def test_a_criterion_with_its_own_option_and_its_own_kind_of_label(monkeypatch, tmp_path):
    monkeypatch.setitem(CRITERIA, "band", SameBand)
    model, data = project(tmp_path)
    (tmp_path / "level.py").write_text(
        "def level(batch):\n    return 255 * batch.mean((1, 2, 3))\n"
    )
    (data / "ranges.csv").write_text("file,label\n0/dim.png,100..120\n1/pale.png,0..50\n")
    model, options = f"{tmp_path}/level.py:level", {"task": "band", "range": (0.99, 1.01)}
    results = gammacert.audit(model, data / "ranges.csv", width=100, **options)
    assert [(record.status, record.score) for record in results] == [("passed", 1), ("passed", 0)]
    assert results.accuracy() == 0.5 and results.measure == "Audited accuracy"
    # 110 lies just inside a band of 10.95, so a slight gamma takes it out.
    words = ("audit", model, data / "ranges.csv", "--task", "band", "--range", 0.99, 1.01)
    assert run(*words, "--width", 100, "--require", 0.5, "--out", tmp_path / "run").exit_code == 0
    assert run(*words, "--width", 10.5, "--require", 0.5).exit_code == 0
    assert run(*words, "--width", 10.95, "--require", 0.5).exit_code == 1
    assert "--width 100" in gammacert.load_run(tmp_path / "run").command_line()
    with pytest.raises(gammacert.UsageError, match="`width` goes with the task band"):
        gammacert.audit(brightness, flat(9), width=5, range=(0.9, 1.1))


@dataclass
class Unanimous(Certifier):
    """Certifies only if every vote is for the plain class."""

    distribution: object
    alpha: float
    passes: int

    def search(self, info, rng):
        plain = yield from ask_plain()
        votes = (yield Query(self.distribution.sample(rng, self.passes))).outcomes
        others = 1 - self.alpha ** (1 / self.passes)
        interval = certified_interval(self.distribution, others) if all(votes == plain) else None
        return certificate(plain, plain, interval, None, info, "unstable")


@takes("distribution passes alpha")
def build_unanimous(context):
    return Unanimous(context.distribution, context.alpha, context.request.passes or 100)


def test_a_method(monkeypatch, tmp_path):
    monkeypatch.setitem(METHODS["certify"], "unanimous", build_unanimous)
    words = ("certify", *project(tmp_path), "--method", "unanimous", "--seed", 0)
    assert run(*words, "--out", tmp_path / "run").exit_code == 0
    results = gammacert.load_run(tmp_path / "run")
    # 100 unanimous votes at this alpha reach (0.316, 1.976) under Rayleigh.
    assert results[3].interval == pytest.approx((0.316, 1.976), abs=1e-3)
    assert results[1].status == "uncertified" and "--passes 100" in results.command_line()
    assert "--range goes with --method map" in run(*words, "--range", 0.5, 2).stderr
