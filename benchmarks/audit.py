"""What an audit finds of what a proof finds, and what it costs where no proof is possible."""

import numpy as np

import gammacert

from measuring import PLAIN, TEST, main, mean_passes

NARROW = (0.86, 1.15)


def against_proofs(folder):
    """The proof is kept in the current folder, and resumed from there."""
    model = folder / PLAIN
    proved = gammacert.prove(model, folder / TEST, range=NARROW, limit=500, out="proof500")
    refuted = np.load(folder / TEST)["x"][:500][[one.status == "refuted" for one in proved]]
    for seed in range(10):
        audited = gammacert.audit(model, refuted, range=NARROW, seed=seed)
        found = sum(one.status == "refuted" for one in audited)
        print(
            f"seed {seed}: audit refutes {found} of the {len(refuted)} that prove refutes, in "
            f"{mean_passes(audited):.0f} passes"
        )


def cost(folder):
    """The same 500 images. An input whose margins are wide skips the hunt."""
    audited = gammacert.audit(folder / PLAIN, folder / TEST, range=NARROW, limit=500, seed=0)
    passed = [one for one in audited if one.status == "passed"]
    print(f"{len(passed)} of {len(audited)} pass, in {mean_passes(passed):.0f} passes each")


def depths(folder):
    """A model that never changes its answer, so that each input costs the most that it can."""
    inputs = {
        "16-bit image": np.random.default_rng(0).integers(2**16, size=(256, 256), dtype=np.uint16),
        "16-bit sound": min((folder / "spoken-digits/test").rglob("*.wav")),
    }
    for name, data in inputs.items():
        results = gammacert.audit(
            lambda batch: batch.flatten(1).mean(1), data, threshold=2, range=(0.5, 2), seed=0
        )
        print(f"{name}: {results[0].status} in {results[0].passes} passes")


if __name__ == "__main__":
    main(__doc__, against_proofs, cost, depths)
