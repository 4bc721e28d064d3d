import io
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import av
import imagecodecs
import numpy as np
import PIL.Image
import pytest
import soundfile
import tifffile
from PIL import ImageOps

import gammacert
from gammacert.data.files import decode, digest_file, is_input, kind_of, read_file
from gammacert.data.pictures import from_pil
from gammacert.data.signals import DecodeOptions, Sound
from gammacert.errors import InputError

from samples import brightness, flat, noise, save, save_dicom, save_sound, save_video, tone

TWELVE = np.random.default_rng(0).integers(4096, size=(6, 8, 3)).astype(np.uint16)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "AVIF", "GIF", "PPM"])
def test_a_picture_without_an_ending_is_known_by_its_content(kind, tmp_path):
    PIL.Image.fromarray(noise(8, 8, 3)).save(path := tmp_path / "photo", kind)
    assert is_input(path) and kind_of(path) == "image"
    assert np.array_equal(read_file(path).pixels, PIL.Image.open(path).convert("RGB"))


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF", "AU", "CAF", "W64", "NIST", "OGG", "MP3"])
def test_a_sound_with_an_unknown_ending_is_known_by_its_content(kind, tmp_path):
    path = save_sound(tmp_path / "take.1", tone(0.3), format=kind)
    assert kind_of(path) == "sound"
    assert read_file(path).samples[0] == pytest.approx(soundfile.read(path)[0], abs=1e-6)


def test_a_video_is_known_by_its_content_and_notes_are_not_inputs(tmp_path):
    path = save_video(tmp_path / "a.mkv", flat(9, side=16)).rename(tmp_path / "clip")
    assert kind_of(path) == "video" and read_file(path).frame_rate == 25
    for text in ("BMI of each patient, by ward", "P1 was left out", ""):
        (tmp_path / "README").write_text(text)
        assert not is_input(tmp_path / "README")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_never_opened(tmp_path):
    for name in ("pipe", "pipe.png"):
        os.mkfifo(tmp_path / name)
    assert not is_input(tmp_path / "pipe") and digest_file(tmp_path / "pipe.png") == b"unreadable"
    with pytest.raises(InputError, match="pipe"):
        read_file(tmp_path / "pipe.png")


def test_formats_without_a_decoder_are_named(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    tifffile.imwrite(tmp_path / "preview.nef", noise(8, 8, 3))
    for name, word in (("a.jpg", "HEIC"), ("preview.nef", "raw")):
        with pytest.raises(InputError, match=f"{word}.*Convert"):
            read_file(tmp_path / name)
    renamed = save(tmp_path / "b.jpg", noise(8, 8, 3)).rename(tmp_path / "b.heic")
    assert read_file(renamed).shape == (8, 8, 3)


def test_reasons_name_no_folder(tmp_path):
    for suffix in ("png", "dcm", "npy", "wav", "mp4"):
        (tmp_path / f"bad.{suffix}").write_text("damaged")
        for stem in ("bad", "missing"):
            with pytest.raises(InputError) as caught:
                read_file(tmp_path / f"{stem}.{suffix}")
            assert tmp_path.name not in str(caught.value)

    def fail():
        raise ValueError("'/home/a b/scans/x.png' and /home/c/y.png")

    with pytest.raises(InputError, match=r"'x\.png' and y\.png"):
        decode(fail, ".png", DecodeOptions())


def test_the_exif_turn_can_be_left_out(tmp_path):
    exif, pixels = PIL.Image.Exif(), noise(4, 6, 3)
    exif[274] = 6
    with PIL.Image.open(save(tmp_path / "a.png", pixels, exif=exif)) as picture:
        assert np.array_equal(from_pil(picture, None, upright=False).pixels, pixels)


def test_threads_decode_without_touching_global_settings(tmp_path, monkeypatch):
    pixels, seen = noise(16, 16, 3), set()
    files = [save(tmp_path / f"a.{suffix}", pixels) for suffix in ("png", "tif", "bmp")]
    files.append(save_dicom(tmp_path / "a.dcm", pixels, 8, "RGB"))
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 10)
    filters = warnings.filters

    class Watched(io.BytesIO):
        def read(self, *size):
            seen.add((PIL.Image.MAX_IMAGE_PIXELS, warnings.filters is filters))
            return super().read(*size)

    def read(path):
        return decode(lambda: Watched(path.read_bytes()), path.suffix, DecodeOptions()).pixels

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(found, pixels) for found in pool.map(read, files * 4))
    assert seen == {(10, True)}


@pytest.mark.parametrize("pixels", [noise(6, 8, 3), TWELVE], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize(("first", "marked"), [(False, True), (True, True), (False, False)])
def test_a_tiffs_thumbnail_is_passed_over(pixels, first, marked, tmp_path):
    pages = [(pixels, 0), (noise(3, 4, 3), int(marked))]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for page, kind in reversed(pages) if first else pages:
            tiff.write(page, subfiletype=kind)
    assert np.array_equal(read_file(tmp_path / "a.tif").pixels, pixels)


def test_signed_bytes_in_a_tiff_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[-5, 5]], np.int8))
    with pytest.raises(InputError, match="Signed"):
        read_file(tmp_path / "a.tif")


@pytest.mark.parametrize(("magic", "channels"), [("P5", 1), ("P2", 1), ("P6", 3), ("P3", 3)])
def test_a_twelve_bit_pgm_or_ppm_keeps_its_levels(magic, channels, tmp_path):
    levels = TWELVE[..., :channels]
    plain = " ".join(map(str, levels.ravel())).encode()
    body = plain if magic in ("P2", "P3") else levels.astype(">u2").tobytes()
    (tmp_path / "a.pgm").write_bytes(f"{magic}\n8 6\n4095\n".encode() + body)
    for options in (DecodeOptions(), DecodeOptions(12)):
        image = read_file(tmp_path / "a.pgm", options)
        assert image.full_scale == 4095 and np.array_equal(image.pixels, levels)


def test_a_pgm_with_another_largest_level_is_stretched_as_by_pillow(tmp_path):
    (path := tmp_path / "a.pgm").write_bytes(b"P2 3 1 1000 0 333 1000\n")
    assert np.array_equal(read_file(path).pixels[..., 0], PIL.Image.open(path))


@pytest.mark.parametrize("bits", [10, 12])
def test_a_deep_avif_keeps_its_depth(bits, tmp_path):
    levels = TWELVE >> (12 - bits)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(levels, 100, bitspersample=bits))
    image = read_file(tmp_path / "a.avif")
    assert image.full_scale == 2**bits - 1 and np.array_equal(image.pixels, levels)


def test_twelve_bits_in_sixteen_must_be_declared_but_a_dark_photo_need_not(tmp_path):
    save(tmp_path / "a.png", TWELVE[..., 0])
    with pytest.raises(gammacert.UsageError, match=r"bits=12.*bits=16"):
        gammacert.scan(brightness, tmp_path, range=(1, 1))
    for bits in (12, 16):
        assert not gammacert.scan(brightness, tmp_path, range=(1, 1), bits=bits).errors
    save(tmp_path / "b.png", TWELVE[..., 0] << 4)
    assert not gammacert.scan(brightness, tmp_path, range=(1, 1)).errors


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_a_lossy_codecs_overshoot_is_clipped(suffix, tmp_path):
    path = save_sound(tmp_path / f"a.{suffix}", np.sign(tone(1, 4000)) * 0.99)
    theirs = soundfile.read(path, dtype="float32")[0]
    assert np.abs(theirs).max() > 1
    assert read_file(path).samples[0] == pytest.approx(theirs.clip(-1, 1), abs=1e-6)


def test_a_variable_rate_mp3_without_a_header_is_read_to_its_end(tmp_path):
    hiss = np.random.default_rng(0).uniform(-0.4, 0.4, 4000)
    samples = np.concatenate([hiss, np.zeros(60_000), hiss])
    options = {"bitrate_mode": "VARIABLE", "compression_level": 0.0}
    with av.open(save_sound(tmp_path / "a.mp3", samples, 44100, **options)) as container:
        (path := tmp_path / "b.mp3").write_bytes(b"".join(map(bytes, container.demux())))
    with av.open(path) as container:
        whole = np.concatenate([frame.to_ndarray() for frame in container.decode()], axis=1)
    assert soundfile.info(path).frames < whole.size / 2
    assert np.allclose(read_file(path).samples, whole, atol=1e-4)


@pytest.mark.parametrize(
    ("subtype", "bits"),
    [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24), ("PCM_32", 32), ("FLOAT", None)],
)
def test_a_sound_knows_its_stored_depth(subtype, bits, tmp_path):
    assert read_file(save_sound(tmp_path / "a.wav", tone(0.3), subtype=subtype)).bits == bits


def test_an_array_of_samples_has_a_depth_only_as_integers():
    assert Sound(np.zeros(4, np.int16), 8000).bits == 16 and Sound(np.zeros(4), 8000).bits is None


@pytest.mark.parametrize(
    ("orientation", "matrix"),
    list(
        enumerate(
            [
                *[(1, 0, 0, 1), (-1, 0, 0, 1), (-1, 0, 0, -1), (1, 0, 0, -1)],
                *[(0, 1, 1, 0), (0, 1, -1, 0), (0, -1, -1, 0), (0, -1, 1, 0)],
            ],
            1,
        )
    ),
)
def test_a_video_is_turned_and_mirrored_as_a_photo_is(orientation, matrix, tmp_path):
    frames = np.zeros((1, 16, 32, 3), np.uint8)
    frames[:, :8, :8] = 255
    content = save_video(tmp_path / "a.mp4", frames, "libx264").read_bytes()

    def packed(a, b, c, d):
        return (np.array([a, b, 0, c, d, 0, 0, 0, 2**14]) << 16).astype(">i4").tobytes()

    before, _, after = content.rpartition(packed(1, 0, 0, 1))
    (tmp_path / "a.mp4").write_bytes(before + packed(*matrix) + after)
    photo = PIL.Image.fromarray(frames[0])
    photo.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(photo))
    assert np.array_equal(read_file(tmp_path / "a.mp4").pixels[0] > 127, expected > 127)


def test_hd_video_has_the_colours_of_its_own_matrix(tmp_path):
    planes = np.repeat(np.array([100, 90, 190], np.uint8), [32, 8, 8])[:, None].repeat(32, axis=1)
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"qp": "1"})
        stream.width = stream.height = 32
        stream.codec_context.colorspace = 1  # BT.709
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    luma, blue, red = 1.164 * (100 - 16), 90 - 128, 190 - 128
    expected = [luma + 1.793 * red, luma - 0.213 * blue - 0.533 * red, luma + 2.112 * blue]
    assert read_file(tmp_path / "a.mp4").pixels[0, 8, 8] == pytest.approx(expected, abs=2.5)
