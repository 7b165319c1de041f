import json
import shutil
import wave

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import lfilter

import eout
from eout.cli.main import run
from tests.unsupervised.speech import LINES, VOICES, decibels, mixed, side_by_side, speak

RATE = 8000
TIME = np.arange(2 * RATE) / RATE
SOUNDS = np.column_stack(
    [np.sin(2000 * TIME), 2 * (TIME * 131 % 1) - 1, np.random.default_rng(0).laplace(size=len(TIME)) / 2]
)
MIX = SOUNDS @ [[1, 0.5, 0.3], [-0.4, 1, 0.5], [0.5, 0.3, 1]] / 8


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, samples, width=2, rate=RATE):
    if width == "float":
        return wavfile.write(name, rate, samples.astype(np.float32))
    whole = np.rint(samples * 2.0 ** (8 * width - 1) + 128 * (width == 1)).astype("<i4", order="C")
    with wave.open(name, "wb") as file:
        file.setparams((samples.size // len(samples), width, rate, 0, "NONE", ""))
        return file.writeframes(whole.view(np.uint8).reshape(-1, 4)[:, :width].tobytes())


@pytest.mark.parametrize(
    ("width", "dtype"), [(1, np.int16), (2, np.int16), (3, np.int32), ("float", np.float32)]
)
def test_each_sample_format(tmp_path, capsys, width, dtype):
    save("mix.wav", MIX, width)
    assert run(["unmix", "mix.wav"]) == 0
    assert "source-3.wav" in capsys.readouterr().out
    rates, found = zip(
        *(wavfile.read(f"mix-sources/source-{number}.wav") for number in (1, 2, 3)), strict=True
    )
    assert (set(rates), found[0].dtype) == ({RATE}, dtype)
    full = 1 if width == "float" else np.iinfo(dtype).max
    assert np.abs(found).max(axis=1) / full == pytest.approx([0.9] * 3, abs=1e-4)
    assert decibels(SOUNDS, np.column_stack(found)).min() > 30


def test_a_file_for_each_microphone(capsys):
    for name, channel, end in zip("abc", MIX.T, (None, -100, None), strict=True):
        save(f"{name}.wav", channel[:end])
    assert run(["unmix", "a.wav", "b.wav", "c.wav", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["frames"], len(result["sources"])) == (len(MIX) - 100, 3)
    assert "differ in length" in result["notes"][0]


@pytest.mark.skipif(
    not shutil.which("espeak-ng"), reason="espeak-ng, which speaks the voices, is not installed"
)
def test_three_voices_come_back_clean(tmp_path):
    voices = side_by_side([speak(tmp_path, *pair)[1] for pair in zip(VOICES[:3], LINES, strict=False)])
    for seed in range(3):
        save("mix.wav", mixed(voices, np.random.default_rng(seed)), rate=22_050)
        assert decibels(voices, eout.unmix("mix.wav", seed=seed).sources).min() > 35


def test_the_mixing_rebuilds_the_recording_and_spare_channels_are_dropped():
    save("mix.wav", wide := np.column_stack([MIX, MIX.mean(axis=1)]))
    found = eout.unmix("mix.wav")
    assert "hold only 3" in str(found)
    assert np.abs(found.sources @ found.mixing.T - (wide - wide.mean(axis=0))).max() < 1e-4


@pytest.mark.parametrize("third", ["ours", "changed", "an input", "unrecorded"])
def test_a_rerun_removes_only_its_own_extra_sources(tmp_path, third):
    save("mix.wav", MIX)
    eout.unmix("mix.wav", out="out")
    shutil.copy("out/source-3.wav", "out/source-4.wav")
    if third == "changed":
        save("out/source-3.wav", MIX[:, 0])
    if third == "unrecorded":
        (tmp_path / "out/.sources").unlink()
        with pytest.raises(eout.InputError, match="--overwrite"):
            eout.unmix("mix.wav", out="out", sources=2)
    files = ["mix.wav", *["out/source-3.wav"] * (third == "an input")]
    eout.unmix(files, out="out", sources=2, overwrite=third == "unrecorded")
    left = {int(path.stem[-1]) for path in tmp_path.glob("out/*.wav")}
    assert left == ({1, 2, 4} if third == "ours" else {1, 2, 3, 4})


def test_coloured_noise_is_reported():
    noise = lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=(20_000, 2)), axis=0)
    assert "look Gaussian" in str(eout.unmix(noise))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mono.wav", "mono"),
        ("mono.wav fast.wav", "different sample rates"),
        ("mono.wav mono.wav", "copies of one sound"),
        ("absent.wav", "no file"),
        ("text.wav", "not a whole WAV"),
        ("cut.wav", "not a whole WAV"),
        ("nan.wav", "not finite"),
        ("source-1.wav --sources 4", "from 2 to 3"),
        ("source-1.wav --out .", "overwrite an input"),
    ],
)
def test_wrong_input(tmp_path, capsys, line, message):
    save("mono.wav", MIX[:, 0])
    save("fast.wav", MIX[:, 1], rate=2 * RATE)
    save("source-1.wav", MIX)
    save("nan.wav", np.where(MIX > 0.2, np.nan, MIX), "float")
    (tmp_path / "text.wav").write_text("no sound here")
    (tmp_path / "cut.wav").write_bytes((tmp_path / "mono.wav").read_bytes()[:30])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(["unmix", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_order_and_shares_of_the_sources_ignore_the_volume():
    usual, faint = (
        [s["share"] for s in eout.unmix(MIX * scale).to_dict()["sources"]] for scale in (1, 1e-200)
    )
    assert faint == pytest.approx(usual, abs=1e-3)
