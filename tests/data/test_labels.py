"""Labels are found under their usual names, matched by name, and never dropped in silence."""

import json
import unicodedata
from collections import UserList
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet
import pytest
import timm.data
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision.datasets import MNIST, ImageFolder
from torchvision.models import ResNet18_Weights
from torchvision.transforms import ToTensor

from gammacert import UsageError
from gammacert.data.labels import Labelling
from gammacert.data.loading import load_data

from samples import flat, run, save, save_parquet

IMAGES = flat(5, 250)


def listing(data, **options):
    return [(one.id, one.label) for one in load_data(data, **options).inputs()]


def labels(data, **options):
    return [label for _, label in listing(data, **options)]


def indices(data, names):
    dataset = load_data(data)
    labelling = Labelling(dataset, [[name] for name in names], len(names))
    return [labelling.index(one.label) for one in dataset.inputs()]


def pictures(folder, *names):
    for name in names:
        save(folder / name, IMAGES[0])
    return folder


@pytest.mark.parametrize(
    "notes",
    [
        {4: '"blurry'},
        {4: '"blurry', 9: '"dark"'},
        {4: '"blurry', 5: 'under 5"'},
        {4: '"blurry', 6: "x" * 140_000},
    ],
)
def test_a_quote_that_swallows_rows_is_refused_with_its_line(notes, tmp_path):
    rows = [f"{row}.png,0,{notes.get(row, '')}\n" for row in range(1, 21)]
    (pictures(tmp_path, "1.png") / "a.csv").write_text("file,label,note\n" + "".join(rows))
    with pytest.raises(UsageError, match=r"Line 5 .* opens a quote"):
        load_data(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("metadata.csv", "file_name,label\na.png,1\n", "1"),
        ("Label.csv", "file,label\na.png,1\n", "1"),
        ("metadata.jsonl", '{"file_name": "a.png", "label": 1}\n\n', 1),
        ("metadata.jsonl", '{"file_name": "a.png", "text": "a caption"}\n', None),
    ],
)
def test_a_folder_is_labelled_by_its_own_table(name, text, label, tmp_path):
    (pictures(tmp_path, "a.png") / name).write_text(text)
    assert listing(tmp_path) == [("a.png", label)]


@pytest.mark.parametrize("name", ["train.csv", "grades.xlsx", "annotations.json", "metadata.csv"])
def test_a_table_that_may_hold_a_folders_labels_is_not_ignored(name, tmp_path):
    (pictures(tmp_path, "a.png") / name).write_text("file,grade\na.png,1\n")
    with pytest.raises(UsageError, match=f"{name}.*label_column=.none."):
        load_data(tmp_path)
    assert labels(tmp_path, label_column="none") == [None]
    assert [name for name, _ in load_data(tmp_path, label_column="none").skipped] == [name]


def test_metadata_about_other_things_leaves_class_folders_in_charge(tmp_path):
    pictures(tmp_path, "cat/a.png", "dog/a.png")
    (tmp_path / "metadata.csv").write_text("file,site\ncat/a.png,x\ndog/a.png,y\n")
    assert labels(tmp_path) == ["cat", "dog"]
    assert labels(tmp_path, label_column="site") == ["x", "y"]


class ClassLabel(SimpleNamespace):
    pass


class Rows(UserList):
    """As much of a `datasets.Dataset` as is used: features, and columns by name."""

    def with_format(self, _):
        return {key: [row[key] for row in self] for key in self[0]}


@pytest.fixture(params=["npz", "parquet", "jsonl", "rows"])
def table(request, tmp_path):
    def make(inputs, label):
        path = tmp_path / f"a.{request.param}"
        pictures(tmp_path, "0.png", "1.png")
        if request.param == "rows":
            return [{inputs: image, label: 1 - row} for row, image in enumerate(IMAGES)]
        if request.param == "npz":
            np.savez(path, **{inputs: IMAGES, label: [1, 0]})
        elif request.param == "parquet":
            columns = {inputs: ["0.png", "1.png"], label: [1, 0]}
            pyarrow.parquet.write_table(pyarrow.table(columns), path)
        else:
            rows = [json.dumps({inputs: f"{row}.png", label: 1 - row}) for row in range(2)]
            path.write_text("\n".join(rows))
        return path

    return make


@pytest.mark.parametrize("name", ["labels", "class", "Target", "class_id"])
def test_labels_are_read_under_their_usual_names(name, table):
    assert labels(table("image", name)) == [1, 0]


def test_columns_of_other_names_are_refused_until_they_are_named(table):
    data = table("scan", "grade")
    with pytest.raises(UsageError, match="`input_column`"):
        labels(data)
    with pytest.raises(UsageError, match=r"label_column=.grade."):
        labels(data, input_column="scan")
    with pytest.raises(UsageError, match="scan, grade, but no stage"):
        labels(data, input_column="scan", label_column="stage")
    assert labels(data, input_column="scan", label_column="Grade") == [1, 0]
    assert labels(data, input_column="scan", label_column="none") == [None, None]


def test_a_column_is_refused_for_data_without_columns(tmp_path):
    for data in (IMAGES, pictures(tmp_path, "a.png")):
        with pytest.raises(UsageError, match="has no columns"):
            labels(data, label_column="grade")


def test_a_mapping_is_not_taken_for_a_list_of_its_keys():
    with pytest.raises(UsageError, match="keys train, test"):
        load_data({"train": IMAGES, "test": IMAGES})


def test_a_class_label_feature_is_found_by_its_type_and_minus_one_is_no_label():
    rows = Rows({"image": image, "breed": 1 - row} for row, image in enumerate(IMAGES))
    rows.features = {"image": None, "breed": ClassLabel(names=["pug", "collie"])}
    assert indices(rows, ["collie", "pug"]) == [0, 1]
    assert labels([{"image": IMAGES[0], "label": -1}]) == [None]


def test_an_audio_decoder_gives_its_samples():
    decoded = SimpleNamespace(data=torch.tensor([[0.5, -0.25]]), sample_rate=8000)
    dataset = load_data([{"audio": SimpleNamespace(get_all_samples=lambda: decoded)}])
    sound = next(dataset.inputs()).load()
    assert (sound.samples.tolist(), sound.rate) == ([[0.5, -0.25]], 8000)


@pytest.mark.parametrize("header", ["image_id,label", "ImageId,Class", "id,target", "Path,ClassId"])
@pytest.mark.parametrize("name", ["a", "a.png", "train_images/a", "C:\\old\\train_images\\a.png"])
def test_a_competitions_table_finds_its_files(header, name, tmp_path):
    pictures(tmp_path, "train_images/a.png", "test_images/b.png")
    (tmp_path / "train.csv").write_text(f"{header}\n{name},1\n")
    assert listing(tmp_path / "train.csv") == [("train_images/a.png", "1")]


def test_a_name_that_fits_two_files_is_not_guessed(tmp_path):
    pictures(tmp_path, "train/a.png", "test/a.png")
    (tmp_path / "a.csv").write_text("id,label\na,1\n")
    with pytest.raises(UsageError, match=r"test/a\.png or train/a\.png"):
        load_data(tmp_path / "a.csv")


def test_absolute_paths_give_ids_without_the_users_folders(tmp_path):
    folder = pictures(tmp_path / "data", "x/a.png", "y/a.png")
    text = f"file,label\n{folder}/x/a.png,0\n{folder}/y/a.png,1\n"
    (tmp_path / "lists").mkdir()
    for table in (folder / "labels.csv", tmp_path / "lists/a.csv"):
        table.write_text(text)
    for data in (folder, tmp_path / "lists/a.csv"):
        assert listing(data) == [("x/a.png", "0"), ("y/a.png", "1")]
        assert [one.load().pixels.max() for one in load_data(data).inputs()] == [5, 5]


def test_accents_match_whether_or_not_they_are_decomposed(tmp_path):
    pictures(tmp_path, unicodedata.normalize("NFD", "café/é.png"))
    assert indices(tmp_path, ["tea", "café"]) == [1]
    (tmp_path / "labels.csv").write_text("file,label\ncafé/é.png,café\n", encoding="utf-8")
    assert next(load_data(tmp_path).inputs()).load().pixels.max() == 5


@pytest.mark.parametrize("inside", ["cat/a.png", "a.png"])
def test_the_root_of_a_data_set_is_refused_with_a_split_to_give(inside, tmp_path):
    pictures(tmp_path, f"train/{inside}", f"val/{inside}")
    with pytest.raises(UsageError, match=r"splits, not classes\. Give one split, such as .*val"):
        load_data(tmp_path)


def test_a_train_among_other_classes_is_a_class(tmp_path):
    assert labels(pictures(tmp_path, "bus/a.png", "train/a.png")) == ["bus", "train"]


def test_imagenets_classes_of_one_name_keep_their_own_indices(tmp_path):
    info = timm.data.ImageNetInfo()
    full = [info.index_to_description(index) for index in range(1000)]
    short = [name.split(",")[0] for name in full]
    respelled = [*full[:517], "crane2", *full[518:]]
    twins = [134, 517, 638, 639, 0]
    for theirs in (full, short, respelled):
        save_parquet(tmp_path / "a.parquet", flat(*[5] * 5), twins, theirs)
        for ours in (full, short, ResNet18_Weights.DEFAULT.meta["categories"]):
            assert indices(tmp_path, ours) == twins
    save_parquet(tmp_path / "a.parquet", IMAGES, [0, 1], [full[1], full[0], *full[2:]])
    assert indices(tmp_path, full) == [1, 0]
    with pytest.raises(UsageError, match="Use one"):
        indices(save_parquet(tmp_path / "a.parquet", IMAGES, [0, 1], ["crane", "tench"]), short)


@pytest.mark.parametrize("names", [["one", "zero"], ["1", "0"], ["1 - one", "0 - zero"]])
def test_torchvisions_numbered_names_match_by_either_part(names, tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, y=[0, 1], classes=MNIST.classes)
    assert indices(tmp_path / "a.npz", names) == [1, 0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda folder: Subset(ImageFolder(folder), [0, 1]),
        lambda folder: DataLoader(Subset(ImageFolder(folder, ToTensor()), [0, 1]), batch_size=2),
        lambda folder: ConcatDataset([Subset(ImageFolder(folder), [row]) for row in (0, 1)]),
        lambda folder: timm.data.ImageDataset(str(folder)),
        lambda folder: ImageFolder(folder, target_transform=torch.tensor),
        lambda folder: ImageFolder(folder, target_transform=lambda label: 1 - label),
    ],
)
def test_class_names_survive_the_wrappers_around_a_data_set(wrap, tmp_path):
    assert indices(wrap(pictures(tmp_path, "cat/a.png", "dog/a.png")), ["dog", "cat"]) == [1, 0]


def test_joined_data_sets_that_number_their_classes_differently_are_refused(tmp_path):
    parts = [ImageFolder(pictures(tmp_path / name, f"{name}/a.png")) for name in ("cat", "dog")]
    with pytest.raises(UsageError, match="number their classes differently"):
        load_data(ConcatDataset(parts))


def test_a_match_by_position_is_pointed_out(tmp_path):
    def notes(data, names=()):
        return " ".join(Labelling(load_data(data), names, 12).notes())

    pictures(tmp_path / "digits", *(f"{number}/a.png" for number in range(10)))
    assert notes(tmp_path / "digits") == ""
    pictures(tmp_path / "digits", "10/a.png", "11/a.png")
    assert "--classes 0,1,10,11,2,3" in notes(tmp_path / "digits")
    assert notes(tmp_path / "digits", [[str(number)] for number in range(12)]) == ""
    np.savez(tmp_path / "a.npz", x=IMAGES, y=[0, 1], classes=["cat", "dog"])
    assert "the data's order: cat,dog" in notes(tmp_path / "a.npz")


def test_training_takes_the_columns_that_its_refusal_asks_for(tmp_path):
    np.savez(tmp_path / "a.npz", scans=flat(5, 250, 5, 250, side=32), grade=[0, 1, 0, 1])
    words = ["train", tmp_path / "a.npz", "--out", tmp_path / "m.safetensors", "--epochs", 1]
    assert "--label-column grade" in run(*words, "--input-column", "scans").output
    done = run(*words, "--input-column", "scans", "--label-column", "grade")
    assert done.exit_code == 0, done.output
