import json

import numpy as np
import pyarrow.parquet
import pytest
import torch

from gammacert import UsageError
from gammacert.data.loading import load_data

from samples import flat, save, save_parquet

PATIENTS = [7, 7, 8, 9, 9, 9]
IMAGES = flat(*range(6))


def source(kind, folder, patients=PATIENTS):
    rows = [{"file": f"{row}.png", "Patient ID": one} for row, one in enumerate(patients)]
    if kind == "rows":
        return [{"image": x, "Patient ID": one} for x, one in zip(IMAGES, patients, strict=True)]
    if kind == "npz":
        np.savez(folder / "data.npz", x=IMAGES, patient_id=np.array(patients, float))
        return folder / "data.npz"
    if kind == "parquet":
        path = save_parquet(folder / "data.parquet", IMAGES, [0] * 6, ["a"])
        table = pyarrow.parquet.read_table(path).append_column("patient_id", [patients])
        pyarrow.parquet.write_table(table, path)
        return path
    for row, image in zip(rows, IMAGES, strict=True):
        save(folder / row["file"], image)
    if kind == "csv":
        lines = [f"{row['file']},{row['Patient ID'] or ''}\n" for row in rows]
        (folder / "list.csv").write_text("".join(["file,Patient ID\n", *lines]))
        return folder / "list.csv"
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


KINDS = ["rows", "npz", "parquet", "csv", "folder"]


def groups(dataset):
    return [dataset.groups[one.id] for one in dataset.inputs()]


@pytest.mark.parametrize("kind", KINDS)
def test_every_table_gives_groups_and_a_sample_takes_whole_ones(kind, tmp_path):
    data = source(kind, tmp_path)
    assert groups(load_data(data, group="patient_id")) == [*"778999"]
    samples = (load_data(data, group="patient_id", sample=2, seed=seed) for seed in range(12))
    assert {"".join(groups(one)) for one in samples} == {"778", "77999", "8999"}


@pytest.mark.parametrize("kind", KINDS)
def test_an_input_without_a_group_is_refused(kind, tmp_path):
    with pytest.raises(UsageError, match="Input 3 of 6 has no group"):
        load_data(source(kind, tmp_path, [7, 7, None, 9, 9, 9]), group="patient_id")


def test_groups_that_cannot_be_matched_to_the_inputs_are_refused(tmp_path):
    save(tmp_path / "a.png", IMAGES[0])
    for data, group, message in [
        (IMAGES, PATIENTS[1:], "6 inputs but 5 groups"),
        (IMAGES, "patient", "no columns"),
        (iter(IMAGES), PATIENTS, "is a stream"),
        (tmp_path, "patient", "no columns"),
        (tmp_path, [1], "name of a column"),
        (source("rows", tmp_path), "ward", "no ward"),
    ]:
        with pytest.raises(UsageError, match=message):
            load_data(data, label_column="none", group=group)


def test_other_groups_make_other_data():
    choices = (None, PATIENTS, [*"778999"], range(6))
    none, numbers, texts, other = (load_data(IMAGES, group=one).fingerprint() for one in choices)
    assert numbers == texts and len({none, numbers, other}) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_of_patients_is_noticed_until_the_user_decides(kind, tmp_path):
    data, name = (
        source(kind, tmp_path),
        "patient_id" if kind in ("npz", "parquet") else "Patient ID",
    )
    for part in ({}, {"limit": 1}, {"sample": 2}):
        assert load_data(data, label_column="none", **part).likely_group == name
    assert load_data(data, label_column="none", group=name).likely_group is None
    independent = load_data(data, label_column="None", group="NONE")
    assert independent.likely_group is None and not independent.groups


@pytest.mark.parametrize("kind", KINDS)
def test_patients_with_one_input_each_are_independent(kind, tmp_path):
    data = source(kind, tmp_path, [1, 2, 3, 4, None, None])
    assert load_data(data, label_column="none").likely_group is None


@pytest.mark.parametrize(
    ("columns", "noticed"),
    [
        (["speaker"], "speaker"),
        (["client_id"], "client_id"),
        (["StudyInstanceUID"], "StudyInstanceUID"),
        (["study", "anon-subject-id"], "anon-subject-id"),
        (["Patient Age", "Patient Gender", "outpatient", "sex"], None),
    ],
)
def test_columns_of_groups_are_known_by_their_names(columns, noticed):
    rows = [{"image": one, "label": 0} | dict.fromkeys(columns, 1) for one in IMAGES]
    assert load_data(rows).likely_group == noticed


def test_the_labels_are_not_taken_for_groups():
    rows = [{"image": one, "speaker": 1} for one in IMAGES]
    assert load_data(rows, label_column="speaker").likely_group is None


def test_patients_are_noticed_in_a_data_set_and_behind_its_loader():
    class Scans(torch.utils.data.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, row):
            return {"image": IMAGES[row], "label": 0, "patient": PATIENTS[row]}

    assert load_data(Scans(), sample=2).likely_group == "patient"
    assert load_data(torch.utils.data.DataLoader(Scans(), 2)).likely_group == "patient"


def test_patients_are_noticed_in_metadata_beside_class_folders(tmp_path):
    for name in ("a/0.png", "b/1.png"):
        save(tmp_path / name, IMAGES[0])
    (tmp_path / "metadata.csv").write_text("file,patient\na/0.png,7\nb/1.png,7\n")
    dataset = load_data(tmp_path)
    assert dataset.labels == {"a", "b"} and dataset.likely_group == "patient"


def test_data_without_columns_may_be_called_independent(tmp_path):
    save(tmp_path / "a.png", IMAGES[0])
    for data in (tmp_path, tmp_path / "a.png", IMAGES, iter(IMAGES)):
        assert not load_data(data, group="none").groups


def test_a_whole_number_is_one_group_and_other_texts_are_ids(tmp_path):
    data = source("csv", tmp_path, ["7.0", "7", "007", "1.1", "1.10", "70"])
    assert groups(load_data(data, group="Patient ID")) == ["7.0", "7.0", "007", "1.1", "1.10", "70"]
