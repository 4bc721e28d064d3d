"""The models and runs that the items share. Each is stored, so any item resumes and reuses them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import gammacert
from gammacert.reports.figures import save_figure

NARROW, WIDE, CIFAR, IMAGENET = (0.86, 1.15), (0.71, 1.33), (0.154, 2.44), (0.1, 2.68)
"""The ranges of Table 2."""


@dataclass(frozen=True)
class Size:
    images: int
    stored_images: int
    imagenet_images: int
    votes: int
    """The n of Figures 3, 6 and 8."""
    map_passes: int
    architecture: str
    epochs: int
    tuning_images: int | None
    """If set, each distribution's model is the undefended one, fine-tuned on this many."""


SIZES = {
    "smoke": Size(2, 1, 1, 30, 30, "cifar-resnet20", 1, 8),
    "quick": Size(100, 40, 4, 500, 128, "cifar-resnet20", 10, 4000),
    "medium": Size(500, 500, 200, 1000, 128, "cifar-resnet20", 7, 4000),
    "full": Size(500, 500, 500, 100_000, 1000, "cifar-resnet110", 90, None),
}


@dataclass(frozen=True)
class Lab:
    size: Size
    out: Path
    train: Path | None = None
    test: Path | None = None
    imagenet: Path | None = None
    imagenet_model: str = "timm:resnet50.a1_in1k"
    undefended: Path | None = None
    augmented: Path | None = None
    noisy: Path | None = None
    bfloat16: bool = False

    def _needed(self, name):
        if getattr(self, name) is None:
            raise gammacert.UsageError(f"This item needs CIFAR-10. Give its path with --{name}.")
        return getattr(self, name)

    def _trained(self, name, **options):
        path = self.out / "models" / f"{name.replace(':', '-')}.safetensors"
        options = {
            "epochs": self.size.epochs,
            "bfloat16": self.bfloat16,
            "progress": True,
        } | options
        return gammacert.train(self._needed("train"), path, **options).path

    @cached_property
    def undefended_model(self):
        # Factors within 1% of 1 are as good as no augmentation.
        return self.undefended or self._trained(
            "undefended", distribution="log-uniform:radius=0.01"
        )

    @cached_property
    def augmented_model(self):
        # Standardising gives back the contrast that a small factor takes away.
        steps = {"standardise": True, "mean": 0, "std": 1}
        return self.augmented or self._trained(
            "augmented",
            start=self.undefended_model,
            range=CIFAR,
            preprocess=steps,
            learning_rate=0.015,
        )

    @cached_property
    def noisy_model(self):
        return self.noisy or self._trained(
            "noisy", start=self.undefended_model, noise=0.25, consistency=10
        )

    def model_for(self, distribution):
        options = {"architecture": self.size.architecture}
        if self.size.tuning_images:
            options = {"start": self.undefended_model, "limit": self.size.tuning_images}
            options |= {"epochs": 1, "learning_rate": 0.003, "batch_size": 64}
        return self._trained(distribution, distribution=distribution, consistency=10, **options)

    def run(self, verb, model, data=None, **options):
        options = {"sample": self.size.images, "seed": 0} | options
        name = hashlib.sha256(
            repr((verb, str(model), sorted(options.items()))).encode()
        ).hexdigest()
        out = self.out / "runs" / name[:12]
        return getattr(gammacert, verb)(model, data or self._needed("test"), out=out, **options)

    def run_imagenet(self, **options):
        """The paper transforms the resized image."""
        options |= {"sample": self.size.imagenet_images, "stage": "resized"}
        options |= {"precision": "bfloat16"} if self.bfloat16 else {}
        return self.run("certify", self.imagenet_model, self.imagenet, **options)

    def run_stored(self, **options):
        options |= {"method": "double-smoothing", "noise": 0.25, "sample": self.size.stored_images}
        return self.run("certify", self.noisy_model, **options)

    def save(self, name, figure):
        save_figure(figure, self.out / f"{name}.png")
        print(f"Wrote {self.out / name}.png")

    def write(self, name, header, rows):
        """Add a Markdown table to the output."""
        lines = [header, ["---"] * len(header), *rows]
        text = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
        self.out.mkdir(parents=True, exist_ok=True)
        (self.out / f"{name}.md").write_text(text)
        print(f"{name}\n{text}")
