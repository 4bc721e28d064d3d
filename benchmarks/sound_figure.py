"""Draw docs/figures/sound-changes.png: each change of sound, on a synthesised vowel."""

from pathlib import Path

import numpy as np
import PIL.Image
from matplotlib.figure import Figure

from gammacert.data.signals import Sound
from gammacert.pipeline.codecs.registry import parse_storage
from gammacert.pipeline.transforms.registry import parse_transform

RATE = 16_000


def vowel() -> np.ndarray:
    """Return 0.8 s of the harmonics of a gliding pitch, which fade in and out."""
    times = np.arange(int(0.8 * RATE)) / RATE
    phases = 2 * np.pi * np.cumsum(220 + 40 * np.sin(2 * np.pi * 1.5 * times)) / RATE
    harmonics = sum(np.sin(number * phases) / number**1.3 for number in range(1, 30))
    return (0.3 * np.sin(np.pi * times / 0.8) * harmonics)[None]


def main() -> None:
    samples = vowel()
    copies = {"unchanged": samples}
    for name, text, value in (("gain", "+12dB", 4), ("speed", "1.25", 1.25), ("snr", "20dB", 20)):
        changed = parse_transform(name).seeded(0).apply(samples, value)
        copies[f"{name} {text}"] = changed.clip(-1, 1)
    for store in ("mp3:8", "opus:8"):
        storage, sound = parse_storage(store), Sound(samples, RATE)
        copies[f"--store {store}"] = storage.decode(*storage.encode(sound), sound).samples
    figure = Figure((9, 4.2), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True).flat
    for axes, (title, copy) in zip(panels, copies.items(), strict=True):
        axes.specgram(
            copy[0] + 1e-9, NFFT=512, Fs=RATE, noverlap=448, cmap="magma", vmin=-105, vmax=-25
        )
        axes.set(title=title, xlabel="seconds", ylabel="Hz", xlim=(0, 0.8), facecolor="black")
        axes.label_outer()
    figure.savefig(path := Path(__file__).parent.parent / "docs/figures/sound-changes.png", dpi=90)
    PIL.Image.open(path).convert("RGB").quantize(48).save(path, optimize=True)


if __name__ == "__main__":
    main()
