"""What the benchmarks share. Each takes the folder that docs/benchmarks.md describes."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gammacert

PLAIN = "cifar10-resnet20.safetensors"
AUGMENTED = "cifar10-resnet20-gamma.safetensors"
NOISY = "cifar10-resnet20-noise.safetensors"
TEST = "cifar10-test.npz"


def main(description, *parts):
    """Run the parts that the command line names, or all of them."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in arguments.only:
        by_name[name](arguments.folder)


def command(*words):
    """Run gammacert as a user would, with --out. Returns its summary and its wall time."""
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "gammacert", *map(str, words), "--out", out, "--json"]
        began = time.perf_counter()
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(done.stderr or done.stdout)
    return json.loads(done.stdout), seconds


def rate(*words):
    """Passes a second through the whole command, start-up and report included."""
    summary, seconds = command(*words)
    return summary["passes"] / seconds


def mean_passes(results):
    return sum(record.passes for record in results) / len(results)


def timed(work, *arguments, **options):
    began = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - began


def trained(name, data, **options):
    """A checkpoint in the current folder, which is trained unless it is there."""
    path = Path(f"{name}.safetensors")
    if not path.exists():
        draft = gammacert.train(data, f"unfinished-{path}", progress=True, **options)
        draft.path.rename(path)
    return path


def digits_model(folder):
    options = {"range": ("-10dB", "10dB"), "epochs": 15, "batch_size": 32}
    return trained("digits", folder / "spoken-digits/train", **options)
