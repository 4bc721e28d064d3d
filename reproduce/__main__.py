"""Reproduce tables and figures of the paper. docs/reproduction.md says where to get the data."""

import argparse
import sys
from pathlib import Path

import gammacert
from reproduce.curves import figure2, figure4
from reproduce.distributions import figure3, figure6, figure8
from reproduce.illustrations import figure1, figure5, figure7
from reproduce.lab import SIZES, Lab
from reproduce.tables import table1, table2

ITEMS = {
    item.__name__: item
    for item in (
        table1,
        table2,
        figure1,
        figure2,
        figure3,
        figure4,
        figure5,
        figure6,
        figure7,
        figure8,
    )
}


def main(words=None):
    parser = argparse.ArgumentParser("python -m reproduce", description=__doc__)
    parser.add_argument("items", nargs="+", choices=[*ITEMS, "all"])
    parser.add_argument("--size", choices=SIZES, default="quick")
    parser.add_argument("--out", type=Path, default=Path("reproduction"))
    parser.add_argument("--train", type=Path, help="CIFAR-10's training set")
    parser.add_argument("--test", type=Path, help="CIFAR-10's test set")
    parser.add_argument("--imagenet", type=Path, help="labelled images; left out, so is ImageNet")
    parser.add_argument("--imagenet-model", default=Lab.imagenet_model)
    for name in ("undefended", "augmented", "noisy"):
        parser.add_argument(f"--{name}", type=Path, help="a ResNet-20, in place of training one")
    parser.add_argument(
        "--bfloat16", action="store_true", help="for training, and for the ImageNet model"
    )
    arguments = vars(parser.parse_args(words))
    items, size = arguments.pop("items"), arguments.pop("size")
    lab = Lab(SIZES[size], arguments.pop("out") / size, **arguments)
    try:
        for name in ITEMS if "all" in items else items:
            ITEMS[name](lab)
    except gammacert.UsageError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
