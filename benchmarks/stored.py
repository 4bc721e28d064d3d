"""Guarantees for 8-bit files: proofs, rounding errors, and what weaker checks miss."""

import statistics

import numpy as np

import gammacert

from measuring import AUGMENTED, NOISY, PLAIN, TEST, main, mean_passes

NARROW, WIDE = (0.86, 1.15), (0.71, 1.33)


def proofs(folder):
    for span, limit in ((NARROW, 200), (WIDE, 100)):
        options = {"range": span, "limit": limit}
        proved = gammacert.prove(folder / PLAIN, folder / TEST, **options)
        scanned = gammacert.scan(folder / PLAIN, folder / TEST, rounding="nearest", **options)
        pairs = zip(proved, scanned, strict=True)
        refuted = [scan.status for proof, scan in pairs if proof.status == "refuted"]
        print(
            f"prove {span}, {limit} images: {proved.accuracy():.3f} in {mean_passes(proved):.0f} "
            f"passes; a scan passes {refuted.count('observed')} of the {len(refuted)} refuted"
        )


def rescaling(folder):
    options = {"range": (0.5, 2), "transform": "rescale:bilinear", "limit": 500}
    proved = gammacert.prove(folder / PLAIN, folder / TEST, **options)
    print(f"prove rescale: {proved.accuracy():.3f} in {mean_passes(proved):.0f} passes")
    print(gammacert.conversion_error(folder / TEST, samples=500, **options))


def without_consistency(folder):
    """The first 8-bit row of the paper's Table 2, for a model that was trained with noise alone."""
    options = {"method": "double-smoothing", "noise": 0.25, "accounting": "paper", "range": WIDE}
    results = gammacert.certify(folder / NOISY, folder / TEST, sample=200, seed=0, **options)
    print(f"the paper's accounting: {results.accuracy():.3f}")


def conversion(folder):
    for span in (NARROW, WIDE):
        for rule in ("nearest", "floor"):
            print(
                gammacert.conversion_error(folder / TEST, range=span, samples=10_000, rounding=rule)
            )


def saved_again(folder):
    """Store each image at its certificate's ends, and integrate the smoothed model on it."""
    images = np.load(folder / TEST)["x"][:200] / 255
    results = gammacert.certify(folder / AUGMENTED, images)
    records = [record for record in results if record.interval]
    for end in ("lower", "upper"):
        factors = [getattr(record, end) for record in records]
        exact = np.stack([images[int(r.id)] ** f for r, f in zip(records, factors, strict=True)])
        for form, attacked in (("float", exact), ("8-bit", np.rint(255 * exact).astype(np.uint8))):
            seen = gammacert.scan(
                folder / AUGMENTED, attacked, range=(1, 1), smoothed=True, passes=150
            )
            failed = sum(a.prediction != b.prediction for a, b in zip(seen, records, strict=True))
            print(
                f"{end} ends (median {statistics.median(factors):.3g}), {form}: "
                f"{failed} of {len(records)} fail"
            )


if __name__ == "__main__":
    main(__doc__, proofs, rescaling, conversion, saved_again, without_consistency)
