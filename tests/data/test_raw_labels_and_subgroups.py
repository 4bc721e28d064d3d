import io
import json

import numpy as np
import PIL.Image
import pyarrow
import pyarrow.parquet
import pytest
import torch

from gammacert.data.loading import load_data
from gammacert.errors import UsageError

IMAGES = np.zeros((3, 4, 4, 3), np.uint8)
KINDS = ["rows", "npz", "parquet", "jsonl", "csv"]


def source(kind, folder, **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    path = folder / f"labels.{kind}"
    PIL.Image.fromarray(IMAGES[0]).save(png := io.BytesIO(), "png")
    if kind == "rows":
        return [{"image": image, **row} for image, row in zip(IMAGES, rows, strict=True)]
    if kind == "npz":
        np.savez(path, x=IMAGES, **columns)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.table({"image": [png.getvalue()] * 3, **columns}), path)
    else:
        rows = [{"file": f"{place}.png", **row} for place, row in enumerate(rows)]
        for row in rows:
            (folder / row["file"]).write_bytes(png.getvalue())
        lines = [",".join(map(str, one)) for one in (rows[0], *(row.values() for row in rows))]
        path.write_text("\n".join(lines if kind == "csv" else map(json.dumps, rows)))
    return path


def raw_labels(*given):
    return [one.label for one in load_data(*given, raw_labels=True).inputs()]


@pytest.mark.parametrize("kind", KINDS)
def test_raw_labels_are_as_the_table_holds_them(kind, tmp_path):
    found = raw_labels(source(kind, tmp_path, label=[0.5, -1.0, 2.0]))
    assert found == (["0.5", "-1.0", "2.0"] if kind == "csv" else [0.5, -1.0, 2.0])
    assert not any(isinstance(label, int) for label in found)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_raw_label_may_be_a_mask(kind, tmp_path):
    masks = np.arange(12).reshape(3, 2, 2).tolist()
    assert np.array_equal(raw_labels(source(kind, tmp_path, label=masks)), masks)


def test_a_loader_s_collated_mappings_are_taken_apart():
    pairs = [(torch.zeros(3, 4, 4), {"age": age}) for age in (0.5, 1.5, 2.5)]
    loader = torch.utils.data.DataLoader(pairs, batch_size=2)
    assert raw_labels(loader) == raw_labels(pairs) == [label for _, label in pairs]


@pytest.mark.parametrize("wrap", [np.array, torch.tensor, lambda mask: {"mask": [mask.copy()]}])
def test_the_fingerprint_covers_the_middle_of_a_large_label(wrap):
    def fingerprint():
        return load_data(IMAGES, [wrap(mask)] * 3, raw_labels=True).fingerprint()

    mask = np.zeros((100, 100))
    before = fingerprint()
    assert fingerprint() == before
    mask[50, 50] = 1e-12
    assert fingerprint() != before


@pytest.mark.parametrize("kind", KINDS)
def test_subgroups_come_from_a_column_that_is_not_taken_for_labels(kind, tmp_path):
    data = source(kind, tmp_path, Site=["7", "7.0", ""])
    dataset = load_data(tmp_path if kind == "csv" else data, by=("site",))
    assert [dataset.subgroups[one.id]["site"] for one in dataset.inputs()] == ["7", "7", "unknown"]
    assert dataset.fingerprint() != load_data(data, label_column="none").fingerprint()


def test_subgroups_in_memory_may_be_given_as_values():
    assert load_data(IMAGES, by={"site": [1, None, "b"]}).subgroups["1"] == {"site": "unknown"}
    for by in ({"site": [1, 2]}, {"site": []}, {"a": [1, 2, 3], "b": [1]}, ("site",)):
        with pytest.raises(UsageError, match="`by`"):
            load_data(IMAGES, by=by)
