"""Tables in the layouts of CheXpert and of NIH ChestX-ray14."""

import pytest
import torch

import gammacert
from gammacert import UsageError
from gammacert.data.findings import FindingLabelling
from gammacert.data.loading import load_data

from samples import flat, save

CHEXPERT = """\
Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Cardiomegaly,Edema,Pleural Effusion,Support Devices
CheXpert-v1.0/train/patient1/study1/view1.png,Female,68,Frontal,AP,1.0,,,,1.0
CheXpert-v1.0/train/patient2/study1/view1.png,Male,87,Frontal,AP,,-1.0,1.0,0.0,
CheXpert-v1.0/train/patient2/study2/view1.png,Male,83,Lateral,,,1.0,,-1.0,0.0
"""
NIH = """\
Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,OriginalImage[Width,Height],
1_000.png,Effusion|Hernia,0,1,58,2682,2749,
1_001.png,No Finding,1,1,58,2894,2729,
2_000.png,Pleural_Thickening|Effusion,0,2,81,2500,2048,
3_000.png,Hernia,0,3,74,2500,2048,
"""


def chexpert(folder):
    for line in CHEXPERT.splitlines()[1:]:
        save(folder / line.split(",")[0].partition("/")[2], flat(99)[0])
    (folder / "train.csv").write_text(CHEXPERT)
    return folder / "train.csv"


def nih(folder, text=NIH):
    for line in text.splitlines()[1:]:
        save(folder / "images_001" / "images" / line.split(",")[0], flat(99)[0])
    (folder / "Data_Entry_2017.csv").write_text(text)
    return folder / "Data_Entry_2017.csv"


def read(data, findings, **options):
    dataset = load_data(data, findings=tuple(findings), **options)
    labelling = FindingLabelling(dataset, [(name,) for name in findings], len(findings))
    return [labelling.index(one.label) for one in dataset.inputs()], " ".join(labelling.notes())


@pytest.mark.parametrize(
    ("uncertain", "expected"), [("absent", [(), (0,), (1,)]), ("present", [(), (0, 1), (1,)])]
)
def test_blank_cells_are_absent_and_uncertain_ones_as_the_user_says(uncertain, expected, tmp_path):
    labels, notes = read(chexpert(tmp_path), ["edema", "cardiomegaly"], uncertain=uncertain)
    assert labels == expected
    assert (
        "as absent (3)" in notes
        and f"(-1) in the columns of the findings were taken as {uncertain} (1)" in notes
    )
    assert "left out: No Finding, Pleural Effusion, Support Devices." in notes


@pytest.mark.parametrize("findings", [["Edema", "Cardiomegaly"], ["Cardiomegaly"]])
def test_uncertain_cells_are_not_guessed_at(findings, tmp_path):
    data, column = chexpert(tmp_path), ",".join(findings)
    with pytest.raises(UsageError, match=r"`uncertain`|uncertain=.absent."):
        read(data, findings, label_column=column)
    labels, _ = read(data, findings, label_column=column, uncertain="present")
    assert labels[2] == (len(findings) - 1,)


def test_a_finding_without_its_column_is_refused(tmp_path):
    with pytest.raises(UsageError, match="`classes`"):
        read(chexpert(tmp_path), ["Edema", "Cardiomegaly", "Effusion"], uncertain="absent")


def test_columns_that_were_never_filled_in_are_no_labels():
    with pytest.raises(UsageError, match="blank throughout"):
        read([{"image": flat(9)[0], "a": None, "b": ""}], "ab")


def test_paths_under_another_folder_are_not_matched_by_their_names_alone(tmp_path):
    save(tmp_path / "a.png", flat(9)[0])
    (tmp_path / "test.csv").write_text("file,label\ntest/a.png,0\n")
    with pytest.raises(UsageError, match="no file that exists"):
        load_data(tmp_path / "test.csv")


def test_findings_that_the_model_lacks_are_left_out_and_named(tmp_path):
    labels, notes = read(nih(tmp_path), ["Pleural Thickening", "Effusion"])
    assert labels == [(1,), (), (0, 1), ()] and "left out of the labels: Hernia." in notes


@pytest.mark.parametrize(
    ("findings", "last", "doubt"),
    [
        (["Fluid", "Hernia", "Pleural Thickening"], "Hernia", "'Effusion'.*Fluid"),
        (["Effusion", "Hernia"], "Efusion", "'Efusion'.*Effusion"),
        (["Effusion", "Hernia"], "Hernia;Effusion", "'Hernia;Effusion'"),
    ],
)
def test_a_finding_that_may_be_misnamed_is_refused(findings, last, doubt, tmp_path):
    data = nih(tmp_path, NIH.replace(",Hernia,", f",{last},"))
    with pytest.raises(UsageError, match=f"{doubt}.*`classes`"):
        read(data, findings)


def test_a_verb_takes_the_table_and_says_how_it_was_read(tmp_path):
    def edema_only(batch):
        return batch.mean((1, 2, 3))[:, None] + torch.tensor([5.0, -5.0])

    options = {"classes": ["Edema", "Cardiomegaly"], "task": "multi-label", "threshold": 0}
    results = gammacert.audit(
        edema_only,
        chexpert(tmp_path),
        range=(0.9, 1.1),
        tolerance=0.5,
        uncertain="absent",
        **options,
    )
    assert [one.label for one in results] == [(), (0,), (1,)]
    assert "Blank cells" in str(results)
