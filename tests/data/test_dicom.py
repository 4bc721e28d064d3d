from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from gammacert.data.files import read_file
from gammacert.data.signals import DecodeOptions
from gammacert.errors import InputError

from samples import save_dicom

LEVELS = np.random.default_rng(0).integers(4096, size=(8, 8)).astype(np.uint16)
UNITS = np.array([[-1000, -100, 0, 50, 100, 900]])
WINDOW = {"WindowCenter": 0.5, "WindowWidth": 201}
WINDOWED = [0, 0, 2048, 3071, 4095, 4095]
BUNDLED = Path(pydicom.__file__).parent / "data" / "test_files"


def item(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return [dataset]


def levels(path):
    return read_file(path).pixels.squeeze()


def test_a_ct_is_the_same_signed_and_unsigned(tmp_path):
    signed = save_dicom(tmp_path / "a.dcm", UNITS.astype(np.int16), **WINDOW)
    rescale = {"RescaleSlope": 1, "RescaleIntercept": -1024}
    unsigned = save_dicom(tmp_path / "b.dcm", (UNITS + 1024).astype(np.uint16), **WINDOW, **rescale)
    assert levels(signed).tolist() == levels(unsigned).tolist() == WINDOWED


@pytest.mark.parametrize("kind", ["Shared", "PerFrame"])
def test_an_enhanced_file_has_its_rescale_and_window_in_functional_groups(kind, tmp_path):
    groups = item(
        PixelValueTransformationSequence=item(RescaleSlope=2, RescaleIntercept=-1024),
        FrameVOILUTSequence=item(**WINDOW),
    )
    stored = (UNITS // 2 + 512).astype(np.uint16)
    path = save_dicom(tmp_path / "a.dcm", stored, **{f"{kind}FunctionalGroupsSequence": groups})
    assert levels(path).tolist() == WINDOWED


@pytest.mark.parametrize("colours", ["MONOCHROME1", "MONOCHROME2"])
def test_an_inverse_presentation_inverts_once(colours, tmp_path):
    path = save_dicom(tmp_path / "a.dcm", LEVELS, colours=colours, PresentationLUTShape="INVERSE")
    assert np.array_equal(levels(path), 4095 - LEVELS)


@pytest.mark.parametrize(
    ("depth", "word", "top"), [(8, "u1", 255), (8, "<u2", 255), (16, "<u2", 65535)]
)
def test_a_palette_has_the_depth_of_its_entries(depth, word, top, tmp_path):
    palette, tables = np.random.default_rng(0).integers(top + 1, size=(256, 3)), {}
    for colour, entries in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        tables[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, depth]
        tables[f"{colour}PaletteColorLookupTableData"] = entries.astype(word).tobytes()
    indices = (LEVELS >> 4).astype(np.uint8)
    image = read_file(save_dicom(tmp_path / "a.dcm", indices, 8, "PALETTE COLOR", **tables))
    assert image.full_scale == top and np.array_equal(image.pixels, palette[indices])


def test_values_in_the_high_bits_of_a_word_are_shifted_down(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", LEVELS << 4, 16, BitsStored=12)
    assert pydicom.dcmread(path).HighBit == 15 and np.array_equal(levels(path), LEVELS)
    with pytest.raises(InputError, match="HighBit"):
        read_file(save_dicom(path, LEVELS, HighBit=15))


@pytest.mark.parametrize(
    ("syntax", "codec", "options", "error"),
    [
        (uid.DeflatedExplicitVRLittleEndian, None, {}, 0),
        (uid.JPEGLosslessSV1, "jpeg8", {"lossless": True, "bitspersample": 12}, 0),
        (uid.JPEGLSLossless, "jpegls", {}, 0),
        (uid.JPEGExtended12Bit, "jpeg8", {"level": 100, "bitspersample": 12}, 2),
    ],
)
def test_compressed_pixels_are_read(syntax, codec, options, error, tmp_path):
    dataset = pydicom.dcmread(path := save_dicom(tmp_path / "a.dcm", LEVELS))
    dataset.file_meta.TransferSyntaxUID = syntax
    if codec:
        stream = getattr(imagecodecs, f"{codec}_encode")(LEVELS, **options)
        dataset.PixelData = encapsulate([bytes(stream)])
        dataset["PixelData"].VR = "OB"
    dataset.save_as(path)
    assert np.abs(levels(path).astype(int) - LEVELS).max() <= error


@pytest.mark.parametrize(
    ("compressed", "plain"),
    [("MR_small_jpeg_ls_lossless", "MR_small"), ("SC_rgb_jpeg_gdcm", "SC_rgb_rle")],
)
def test_another_encoders_lossless_file_equals_its_original(compressed, plain):
    assert np.array_equal(levels(BUNDLED / f"{compressed}.dcm"), levels(BUNDLED / f"{plain}.dcm"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_of_pydicoms_files_is_read_or_refused_in_plain_words():
    read = 0
    for path in BUNDLED.glob("*.dcm"):
        try:
            read += read_file(path, DecodeOptions(window=(40, 400))).integer
        except InputError as error:
            assert "cannot be read (" not in str(error), path.name
            read += "of the tissue" in str(error)  # This window is not for MR.
    assert read > 40
