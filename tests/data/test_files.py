import struct
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from PIL import ImageOps

import gammacert
from gammacert.data.files import MOST_BYTES, read_file
from gammacert.data.signals import DecodeOptions
from gammacert.errors import InputError

from samples import brightness, noise, save, save_dicom

DEEP = np.random.default_rng(0).integers(65536, size=(5, 7, 3)).astype(np.uint16)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["png", "tif", "lzw.tif", "big-endian.tif", "planar.tif"])
def test_sixteen_bits_are_read_in_full(kind, channels, tmp_path):
    path, pixels = tmp_path / f"deep.{kind}", DEEP[..., :channels].squeeze().copy()
    if kind == "png":
        path.write_bytes(imagecodecs.png_encode(pixels))
    elif kind == "planar.tif" and channels == 3:
        tifffile.imwrite(
            path, np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig="separate"
        )
    else:
        options = {"lzw.tif": {"compression": "lzw"}, "big-endian.tif": {"byteorder": ">"}}
        tifffile.imwrite(path, pixels, **options.get(kind, {}))
    image = read_file(path)
    assert image.full_scale == 65535 and np.array_equal(image.pixels.squeeze(), pixels)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_a_tiff_in_which_zero_is_white_is_inverted(kind, tmp_path):
    pixels = DEEP[..., 0].astype(kind)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="miniswhite")
    assert np.array_equal(read_file(tmp_path / "a.tif").pixels[..., 0], np.iinfo(kind).max - pixels)


def test_bits_narrow_a_container_and_refuse_what_does_not_fit(tmp_path):
    assert (
        read_file(save(tmp_path / "a.png", DEEP[..., 0] >> 4), DecodeOptions(12)).full_scale == 4095
    )
    with pytest.raises(InputError, match="more than 10 bits"):
        read_file(tmp_path / "a.png", DecodeOptions(10))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(orientation, tmp_path):
    exif, high = PIL.Image.Exif(), (DEEP >> 8).astype(np.uint8)
    exif[274] = orientation
    path = save(tmp_path / "a.png", high, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(PIL.Image.open(path)))
    assert np.array_equal(read_file(path).pixels, upright)
    tag = [(274, "H", 1, orientation)]
    for name, pixels, shift in (
        ("8.tif", high, 0),
        ("16.tif", DEEP, 8),
        ("g.tif", DEEP[..., 0], 8),
    ):
        tifffile.imwrite(tmp_path / name, pixels, extratags=tag)
        found = read_file(tmp_path / name).pixels >> shift
        assert np.array_equal(found, upright[..., : found.shape[2]]), name


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("P", "png"),
        ("P", "gif"),
        ("RGBA", "png"),
        ("LA", "png"),
        ("CMYK", "jpg"),
        ("L", "JPG"),
        ("1", "bmp"),
    ],
)
def test_other_modes_give_what_pillow_converts_them_to(mode, suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    PIL.Image.fromarray(noise(6, 6, 4)).convert(mode).save(path)
    assert (read_file(path).pixels == np.asarray(PIL.Image.open(path).convert("RGB"))).all()


def test_damaged_and_oversized_files_become_error_records(tmp_path):
    whole = save(tmp_path / "z-good.jpg", noise(64, 64, 3)).read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.png").touch()
    (tmp_path / "phone.heic").write_bytes(b"\0" * 40)
    (tmp_path / "scan.dcm").write_bytes(b"text")
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    chunks = (
        struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    )
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    with (tmp_path / "long.tif").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    tifffile.imwrite(tmp_path / "stack.tif", noise(5, 8, 8))
    reasons = {record.id: record.reason for record in gammacert.scan(brightness, tmp_path).errors}
    assert len(reasons) == 7 and "truncated" in reasons["cut.jpg"]
    assert "over the limit" in reasons["huge.png"] and "over the limit" in reasons["long.tif"]
    assert "several frames" in reasons["stack.tif"]


def test_dicom_uses_its_stored_bits_and_inverts_monochrome1(tmp_path):
    pixels = DEEP[..., 0] >> 4
    image = read_file(save_dicom(tmp_path / "IM0001", pixels, WindowCenter=9, WindowWidth=9))
    assert image.full_scale == 4095 and np.array_equal(image.pixels[..., 0], pixels)
    inverted = read_file(save_dicom(tmp_path / "b.dcm", pixels, colours="MONOCHROME1"))
    assert np.array_equal(inverted.pixels[..., 0], 4095 - pixels)
    results = gammacert.scan(brightness, tmp_path, range=(1, 1))
    assert len(results) == 2 and "for DICOM, the stored pixel values" in results.claim


def test_signed_dicom_goes_through_a_window(tmp_path):
    pixels = np.array([[-500, 0, 50, 100, 900]], np.int16)
    rescale = {"RescaleSlope": 2, "RescaleIntercept": -100}
    windowed = save_dicom(
        tmp_path / "a.dcm", pixels, WindowCenter=[0.5, 7], WindowWidth=[201, 7], **rescale
    )
    assert read_file(windowed).pixels.ravel().tolist() == [0, 0, 2048, 4095, 4095]
    bare = save_dicom(tmp_path / "b.dcm", pixels, **rescale)
    assert read_file(bare, DecodeOptions(window=(100.5, 401))).pixels.ravel().tolist() == [
        0,
        0,
        1024,
        2048,
        4095,
    ]
    with pytest.raises(InputError, match="window="):
        read_file(bare)


def test_a_deep_image_is_not_rounded_to_eight_bits_unasked(tmp_path):
    path, steps = save(tmp_path / "a.png", DEEP[..., 0]), {"size": 4, "resampler": "box"}
    with pytest.raises(gammacert.UsageError, match="eight_bit = false"):
        gammacert.scan(brightness, path, preprocess=steps)
    assert not gammacert.scan(brightness, path, preprocess=steps | {"eight_bit": False}).errors
