"""Every figure of speed, on a GPU if there is one, and otherwise on the CPU.

The limit is the bare forward pass on the fastest back end, timed in the same run. The part `peers`
needs: pip install adversarial-robustness-toolbox statsmodels
"""

import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import PIL.Image
import stand_ins

import gammacert

import baselines
from measuring import AUGMENTED, PLAIN, TEST, command, digits_model, main, mean_passes, timed

ON_GPU = baselines.DEVICE.type == "cuda"
RESNET18, RESNET50 = "timm:resnet18.a1_in1k", "timm:resnet50.a1_in1k"
SMALL, PHOTO = (3, 32, 32), (3, 224, 224)
WIDE = (0.154, 2.44)
RANGES = {
    "certify": {"range": (0.5, 2)},
    "predict": {},
    "scan": {"range": (0.8, 1.25)},
    "audit": {"range": (0.8, 1.25)},
    "prove": {"range": (0.99, 1.01)},
}
EARLIER_COMMIT = os.environ.get("EARLIER_COMMIT", "5dbd096")


def host(folder):
    """Verdicts a second with a nearly free model, in turns with an earlier commit."""
    root = Path(__file__).parent.parent
    archive = subprocess.check_output(["git", "archive", EARLIER_COMMIT, "src"], cwd=root)
    with tempfile.TemporaryDirectory() as earlier:
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)

        def rate(tree, model):
            line = [sys.executable, stand_ins.__file__, folder / TEST, model]
            environment = os.environ | {"PYTHONPATH": str(Path(tree, "src"))}
            return float(subprocess.check_output(line, env=environment))

        for model in ("nearly_free", "nearly_free_and_robust"):
            rounds = [(rate(earlier, model), rate(root, model)) for _ in range(3)]
            before, now = map(statistics.median, zip(*rounds, strict=True))
            print(f"{model}: {now:,.0f} a second, {now / before:.2f} times {before:,.0f}")


def busy(folder, rate=10_000):
    """How much of each job a stand-in accelerator spends on passes."""
    inputs = {"certify": 3000, "predict": 6000, "scan": 2000, "audit": 800, "prove": 400}
    for verb, options in RANGES.items():
        work, model = getattr(gammacert, verb), stand_ins.accelerator(rate)
        data = {"data": folder / TEST, "label_column": "none", "limit": inputs[verb]}
        results, seconds = timed(work, model, **data, **options)
        print(f"{verb}: busy {results.summary()['passes'] / rate / seconds:.1%} of {seconds:.0f} s")


def _fastest(module, shape, precision=None, compiled=ON_GPU):
    timers = baselines.back_ends(module, shape, precision, compiled)
    rates = {name: measure(1) for name, measure in timers.items()}
    print("  " + ", ".join(f"{name} {rate:,.1f}" for name, rate in rates.items()))
    best = max(rates, key=rates.get)
    return rates[best], timers[best]


def _module(model):
    return gammacert.load_model(model).forward.eval().to(baselines.DEVICE)


def _long_jobs(model, shape, jobs, precision=None):
    """Whole commands. The limit is timed in pauses throughout, since a machine's speed drifts."""
    print(model, precision or "float32")
    module = _module(model)
    eager = baselines.eager(module, shape, precision)
    _, measure = _fastest(module, shape, precision)
    for verb, data, *words in jobs:
        limits = [measure(0.5)]
        words += ["--precision", precision] if precision else []
        summary, seconds = command(
            verb,
            model,
            data,
            *words,
            "--seed",
            0,
            meanwhile=lambda: limits.append(measure(0.5)),  # noqa: B023
        )
        rate, limit = summary["passes"] / seconds, statistics.mean(limits)
        print(
            f"  {verb} {' '.join(map(str, words))}: {summary['inputs']} inputs in {seconds:.0f} s, "
            f"{rate:,.1f} passes a second, {rate / limit:.1%} of {limit:,.1f}, "
            f"{rate / eager:.2f} times eager's {eager:,.1f}; accuracy {summary['accuracy']}, plain "
            f"{summary.get('plain_accuracy')}, {summary['passes'] / summary['inputs']:.1f} each"
        )


def small_images(folder):
    many, proved, votes = ("cifar10-train", 3000, 100_000) if ON_GPU else (TEST, 60, 2000)
    jobs = [
        ("certify", folder / many, "--range", *WIDE),
        ("prove", folder / TEST, "--range", 0.86, 1.15, "--limit", proved),
        ("certify", folder / TEST, "--method", "count", "--passes", votes, "--limit", 100),
    ]
    _long_jobs(folder / AUGMENTED, SMALL, jobs)


@contextmanager
def _photos(folder, count, size=None):
    """The sample photos, repeated to make so many, and enlarged if there is a `size`."""
    with tempfile.TemporaryDirectory() as made:
        sample = sorted((folder / "imagenet-sample").resolve().glob("*.JPEG"))
        for index, path in zip(range(count), cycle(sample)):
            target = Path(made, f"{index}.jpg")
            if size:
                PIL.Image.open(path).convert("RGB").resize(size).save(target, quality=92)
            else:
                target.symlink_to(path)
        yield made


def photos(folder):
    with _photos(folder, 20_000 if ON_GPU else 0) as many:
        data = many if ON_GPU else folder / "imagenet-sample"
        jobs = [
            ("certify", data, "--range", 0.1, 2.68),
            ("prove", data, "--range", 0.99, 1.01, "--limit", 2000 if ON_GPU else 8),
        ]
        for precision in (None, "float16") if ON_GPU else (None,):
            _long_jobs(RESNET50, PHOTO, jobs, precision)


def large_photos(folder):
    with _photos(folder, 1000 if ON_GPU else 12, (4000, 3000)) as large:
        job = ("certify", large, "--range", 0.5, 2)
        _long_jobs(RESNET50, PHOTO, [job, (*job, "--stage", "resized")])


def camera(folder):
    changes = ("--vary", "exposure=-1EV:1EV", "--vary", "gamma=0.8:1.25", "--store", "jpeg:75")
    changes += ("--curve", "srgb")
    limit = ("--limit", 200 if ON_GPU else 60)
    _long_jobs(RESNET18, PHOTO, [("audit", folder / "imagenet-sample", *changes, *limit)])


def short_jobs(folder):
    """Through the API, which loads the model, and the command, which adds imports and a report."""
    for model, data, shape, inputs in [
        (folder / PLAIN, folder / TEST, SMALL, 100),
        (RESNET50, folder / "imagenet-sample", PHOTO, 1),
    ]:
        print(model)
        limit, _ = _fastest(_module(model), shape)
        for verb, options in RANGES.items():
            results, api = timed(getattr(gammacert, verb), model, data, limit=inputs, **options)
            span = ("--range", *options["range"]) if options else ()
            _, whole = command(verb, model, data, "--limit", inputs, *span)
            print(
                f"  {verb} of {inputs}: {mean_passes(results):.0f} passes an input, which take "
                f"{results.summary()['passes'] / limit:.1f} s; API {api:.1f}; command {whole:.1f}"
            )
    line = [Path(sys.executable).with_name("gammacert"), "--help"]
    times = [timed(subprocess.check_output, line)[1] for _ in range(5)]
    print(f"--help: {statistics.median(times):.2f} s")


def peers(folder):
    """The limit beside the loops of others, and what 500 verdicts would take the published loop."""
    for model, shape in [
        (folder / PLAIN, SMALL),
        (digits_model(folder), (1, 8000)),
        (RESNET50, PHOTO),
    ]:
        limit, _ = _fastest(module := _module(model), shape)
        eager, art = baselines.eager(module, shape), baselines.art(module, shape)
        print(f"{model}: limit {limit:,.1f}, eager {eager:,.1f}, ART {art:,.1f}")
    theirs = 500 * 1_100 / baselines.eager(_module(folder / AUGMENTED), SMALL)
    _, ours = command(
        "certify", folder / AUGMENTED, folder / TEST, "--range", *WIDE, "--limit", 500
    )
    print(f"500 verdicts: {ours:.1f} s, {theirs / ours:,.0f} times under {theirs:,.0f} s")


if __name__ == "__main__":
    main(__doc__, host, busy, small_images, photos, large_photos, camera, short_jobs, peers)
