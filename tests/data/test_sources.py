"""Every file, row and label of a source is judged, is an error, or is named as skipped."""

import io
import json
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import PIL.Image
import pyarrow.parquet
import pytest
import timm.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

import gammacert
from gammacert import UsageError
from gammacert.data.loading import load_data

from samples import brightness, flat, save, save_parquet


def encoded(level, kind="PNG"):
    file = io.BytesIO()
    PIL.Image.fromarray(flat(level)[0]).save(file, kind)
    return file.getvalue()


def ids(dataset):
    return [one.id for one in dataset.inputs()]


def tally(source):
    errors = [one.status == "error" for one in gammacert.scan(brightness, source, range=(1, 1))]
    return errors.count(False), errors.count(True), len(load_data(source).skipped)


FILES = {
    "{}.png": ("judged", encoded(5)),
    "{}.jpe": ("judged", encoded(5, "JPEG")),
    "{}": ("judged", encoded(5)),
    "deeper/{}.PNG": ("judged", encoded(5)),
    "{}.jpg": ("error", b"cut"),
    "{}.heic": ("error", b"cut"),
    "{}.txt": ("skipped", b"a note"),
    ".{}.png": ("skipped", encoded(5)),
}
generated = settings(max_examples=12, derandomize=True, deadline=None, database=None)


@generated
@given(st.lists(st.tuples(st.sampled_from("01"), st.sampled_from(list(FILES))), max_size=9))
def test_each_file_of_a_folder_is_judged_an_error_or_skipped(files):
    files = [("0", "{}.png"), *files]
    with tempfile.TemporaryDirectory() as folder:
        for number, (label, pattern) in enumerate(files):
            path = Path(folder, label, pattern.format(number))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(FILES[pattern][1])
        fates = Counter(FILES[pattern][0] for _, pattern in files)
        assert tally(folder) == (fates["judged"], fates["error"], fates["skipped"])


@generated
@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["", "x", '"a,b"', '"a\nb"', '5"']))))
def test_each_row_of_a_table_is_judged_or_an_error(rows):
    rows = [(True, ""), *rows]
    with tempfile.TemporaryDirectory() as name:
        folder, whole = Path(name), sum(good for good, _ in rows)
        cells = [encoded(5) if good else b"cut" for good, _ in rows]
        for number, cell in enumerate(cells):
            (folder / f"{number}.png").write_bytes(cell)
        lines = [f"{number}.png,0,{note}\n" for number, (_, note) in enumerate(rows)]
        (folder / "a.csv").write_text("file,label,note\n" + "".join(lines))
        table = pyarrow.table({"image": cells, "label": [0] * len(rows)})
        pyarrow.parquet.write_table(table, folder / "a.parquet", row_group_size=2)
        for source in ("a.csv", "a.parquet"):
            assert tally(folder / source) == (whole, len(rows) - whole, 0)
        # The folder is then its Parquet file, beside which lie the pictures and the CSV.
        assert tally(folder) == (whole, len(rows) - whole, len(rows) + 1)


@generated
@given(st.integers(1, 9), st.integers(0, 2), st.sampled_from([np.savez, np.savez_compressed]))
def test_each_row_of_an_archive_is_judged_and_its_other_images_are_skipped(rows, others, write):
    with tempfile.TemporaryDirectory() as folder:
        more = {f"x{number}": flat(9) for number in range(others)}
        write(f"{folder}/a.npz", x=flat(*[5] * rows), y=[0] * rows, **more)
        assert tally(f"{folder}/a.npz") == (rows, 0, others)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
def test_a_pipe_in_a_folder_is_never_opened(tmp_path):
    save(tmp_path / "a.png", flat(5)[0])
    for name in ("b.png", "labels.csv", "pipe"):
        os.mkfifo(tmp_path / name)
    assert tally(tmp_path) == (1, 1, 2)
    with pytest.raises(UsageError, match="pipe or a device"):
        load_data(tmp_path / "labels.csv")


@pytest.mark.parametrize("out", ["run", "runs/first", "."])
def test_a_run_that_is_stored_inside_its_data_resumes(out, tmp_path):
    save(tmp_path / "a.png", flat(120)[0])
    options = {"range": (0.9, 1), "out": tmp_path / out}
    before = load_data(tmp_path).fingerprint()
    first = gammacert.prove(brightness, tmp_path, **options)
    assert list((tmp_path / out / "counterexamples").iterdir())
    assert list(gammacert.prove(brightness, tmp_path, **options)) == list(first)
    assert load_data(tmp_path).fingerprint() == before
    assert "a stored run" in dict(load_data(tmp_path).skipped).values()


def test_another_tools_run_json_does_not_hide_a_class(tmp_path):
    save(tmp_path / "0/a.png", flat(5)[0])
    (tmp_path / "0/run.json").write_text("{}")
    assert tally(tmp_path) == (1, 0, 1)


def test_a_picture_that_a_data_set_cannot_load_is_an_error_record(tmp_path):
    save(tmp_path / "0/b.png", flat(5)[0])
    (tmp_path / "0/a.png").write_bytes(b"cut")
    results = gammacert.scan(brightness, ImageFolder(tmp_path), range=(1, 1))
    assert [record.status for record in results] == ["error", "observed"]
    assert str(tmp_path) not in results[0].reason


def test_labels_that_a_stream_leaves_over_are_refused():
    with pytest.raises(UsageError, match="2 inputs but 3 labels"):
        ids(load_data(iter(flat(5, 5)), [0, 0, 1]))


@pytest.fixture
def sources(tmp_path):
    """Each kind of source, with the levels 0 to 11 and the given labels."""

    def make(labels):
        images = flat(*range(12))
        for level, image in enumerate(images):
            save(tmp_path / f"folder/{level:02}.png", image)
        rows = [f"folder/{level:02}.png,{label}\n" for level, label in enumerate(labels)]
        (tmp_path / "a.csv").write_text("file,label\n" + "".join(rows))
        np.savez_compressed(tmp_path / "a.npz", x=images, y=labels)
        save_parquet(tmp_path / "a.parquet", images, labels, ["a", "b"])
        tensors = TensorDataset(*map(torch.tensor, (images, labels)))
        pairs = list(zip(images, labels, strict=True))
        batches = [(images[:5], labels[:5]), (images[5:], labels[5:])]
        stored = [tmp_path / name for name in ("a.csv", "a.npz", "a.parquet")]
        return [*stored, tensors, Subset(tensors, range(12)), pairs, batches]

    return make


def test_a_seed_samples_the_same_rows_of_every_source_in_their_order(sources, tmp_path):
    found = set()
    for source in [*sources([0] * 6 + [1] * 6), tmp_path / "folder", flat(*range(12))]:
        dataset = load_data(source, sample=5, seed=3)
        assert (dataset.size, dataset.available, dataset.selection) == (5, 12, "sample")
        levels = [int(one.load().pixels.max()) for one in dataset.inputs()]
        assert ids(dataset) == [ids(load_data(source))[level] for level in levels]
        labels = [one.label for one in dataset.inputs()]
        assert labels[0] is None or list(map(int, labels)) == [level // 6 for level in levels]
        assert load_data(source, sample=12).selection == "all"
        found.add(tuple(levels))
    (levels,) = found
    assert len(levels) == 5 and list(levels) == sorted(set(levels))


def test_every_subset_is_as_likely_a_sample_as_any_other():
    images = list(flat(1, 2, 3, 4))
    counts = Counter(tuple(ids(load_data(images, sample=2, seed=seed))) for seed in range(600))
    # Each of the 6 pairs is due 100 times, with a standard deviation of 9.1.
    assert len(counts) == 6 and all(abs(count - 100) < 35 for count in counts.values())


def test_a_sample_loads_only_its_own_inputs():
    loaded = []

    class Huge(Dataset):
        def __len__(self):
            return 10**9

        def __getitem__(self, row):
            loaded.append(str(row))
            return flat(5)[0]

    assert ids(load_data(Huge(), sample=3)) == loaded and len(loaded) == 3


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (flat(5, 5), {"sample": 1, "limit": 1}, "Give one of them"),
        (flat(5, 5), {"sample": 0}, "at least 1"),
        (iter(flat(5, 5)), {"sample": 1}, "known size"),
        (DataLoader(flat(5, 5)), {"sample": 1}, "known size"),
    ],
)
def test_a_sample_that_cannot_be_drawn_is_refused(data, options, message):
    with pytest.raises(UsageError, match=message):
        load_data(data, **options)


def test_a_limit_is_marked_as_one_unless_it_leaves_nothing_out(sources, tmp_path):
    for source in [*sources([0, 1] * 6), tmp_path / "folder"]:
        head = load_data(source, limit=4)
        assert (head.selection, head.available, head.size) == ("first", 12, 4)
        assert load_data(source, limit=12).selection == "all"
    assert load_data(iter(flat(5, 5)), limit=1).selection == "first"


def test_a_picture_from_a_loader_is_not_turned_by_its_exif(tmp_path):
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = 6
    save(tmp_path / "a/wide.jpg", np.arange(72, dtype=np.uint8).reshape(4, 6, 3), exif=exif)
    for data in (ImageFolder(tmp_path), timm.data.ImageDataset(str(tmp_path))):
        assert np.array_equal(next(load_data(data).inputs()).load().pixels, data[0][0])
    assert next(load_data(tmp_path).inputs()).load().shape == (6, 4, 3)


def test_parquet_pictures_are_converted_to_their_declared_mode(tmp_path):
    colour, deep = io.BytesIO(), io.BytesIO()
    PIL.Image.new("RGB", (4, 4), (200, 100, 50)).save(colour, "PNG")
    PIL.Image.new("I;16", (4, 4), 900).save(deep, "PNG")
    described = {"info": {"features": {"scan": {"_type": "Image", "mode": "L"}}}}
    cells = [{"bytes": file.getvalue(), "path": None} for file in (colour, deep)]
    table = pyarrow.table({"scan": cells}, metadata={"huggingface": json.dumps(described)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    grey, refused = load_data(tmp_path).inputs()
    # 0.299 * 200 + 0.587 * 100 + 0.114 * 50 is 124.2.
    assert grey.load().pixels.tolist() == [[[124]] * 4] * 4
    with pytest.raises(UsageError, match="mode='L'"):
        refused.load()
