"""Files that are refused by their headers, before anything large is allocated."""

import struct
import tracemalloc
import zlib

import numpy as np
import PIL.Image
import pydicom
import pytest

import gammacert
from gammacert.data import dicom
from gammacert.data.files import read_file
from gammacert.data.formats import without_folders
from gammacert.data.signals import DecodeOptions
from gammacert.errors import UnreadableError

from samples import brightness, noise, save, save_dicom


@pytest.mark.parametrize(
    ("kind", "shape"),
    [("|u1", (600_000, 600_000, 3)), ("<f8", (15_000, 15_000, 3)), ("|u1", (10**12, 8, 8, 3))],
)
def test_an_npy_header_that_asks_for_too_much_is_one_error(kind, shape, tmp_path):
    np.save(tmp_path / "b.npy", np.full((8, 8, 3), 30, np.uint8))
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": kind, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    tracemalloc.start()
    try:
        with pytest.raises(UnreadableError, match=r"over the limit|too short"):
            read_file(tmp_path / "a.npy")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
    results = gammacert.audit(brightness, tmp_path, range=(0.9, 1.1), tolerance=0.5, seed=0)
    assert [one.status for one in results] == ["error", "passed"]


def test_a_picture_too_large_for_a_model_without_a_resize_is_not_decoded(tmp_path, monkeypatch):
    content = bytearray(save(tmp_path / "a.png", noise(4, 4, 3)).read_bytes())
    content[16:24] = struct.pack(">II", 6000, 6000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    monkeypatch.setattr(PIL.Image.core, "new", lambda *_: pytest.fail("It was decoded."))
    with pytest.raises(UnreadableError, match="108,000,000 values"):
        read_file(tmp_path / "a.png", DecodeOptions(unresized=True))
    record = gammacert.audit(brightness, tmp_path, range=(0.9, 1.1))[0]
    assert "108,000,000 values" in record.reason


def test_a_dicom_header_too_large_for_such_a_model_is_refused(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", noise(4, 4), 8, Rows=15_000, Columns=15_000)
    with pytest.raises(UnreadableError, match="225,000,000 values"):
        read_file(path, DecodeOptions(unresized=True))


def test_a_deflated_dicom_counts_at_its_inflated_size(tmp_path, monkeypatch):
    dataset = pydicom.dcmread(save_dicom(tmp_path / "a.dcm", np.zeros((500, 500), np.uint8), 8))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path := tmp_path / "b.dcm")
    assert read_file(path).shape == (500, 500, 1) and path.stat().st_size < 200_000
    monkeypatch.setattr(dicom, "MOST_BYTES", 200_000)
    with pytest.raises(UnreadableError, match="Inflated"):
        read_file(path)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("kids'/a.png isn't there", "kids'/a.png isn't there"),
        ("it can't read RGB/YUV that's deep", "it can't read RGB/YUV that's deep"),
        ("no file '/home/me/kids'/a.png'", "no file 'a.png'"),
        ("no file \"/home/me/kids'/it's.png\".", 'no file "it\'s.png".'),
        ("from 'my files/a.png' to 'C:\\me\\b.png'", "from 'a.png' to 'b.png'"),
        ("Error opening <Reader name='/home/me/a.wav'>", "Error opening <Reader name='a.wav'>"),
        ("/home/me/a.png is damaged", "a.png is damaged"),
    ],
)
def test_folders_are_hidden_and_names_are_kept_whole(text, shown):
    assert without_folders(text) == shown
