import contextlib
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eout
from eout.api.inspection import inspect_file
from tests.model.samples import SAMPLES, predictions, rows_for


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.eout"


def entries_of(sample):
    with zipfile.ZipFile(sample) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(path, entries):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def open_and_use(path, sample):
    """Damage may go unnoticed, or be refused; nothing else may happen."""
    with contextlib.suppress(eout.InputError), np.errstate(all="ignore"):
        assert len(predictions(eout.load(path), rows_for(sample)[:5])) == 5
    for as_json in False, True:
        with contextlib.suppress(eout.InputError):
            assert inspect_file(path, as_json).replace("\n", "").isprintable()


def test_a_newer_format_is_refused(path):
    entries = entries_of(SAMPLES[0])
    write(path, {**entries, "manifest.json": json.dumps({"format": "eout", "version": 3})})
    for read in eout.load, lambda path: inspect_file(path, False):
        with pytest.raises(
            eout.InputError, match=r"saved by a newer eout, in format version 3.*Upgrade eout"
        ):
            read(path)


def test_a_pickle_inside_is_not_run(path):
    array = io.BytesIO()
    np.save(array, np.array([print], dtype=object))
    write(path, {**entries_of(SAMPLES[0]), "0.npy": array.getvalue()})
    with pytest.raises(eout.InputError, match="not numeric"):
        eout.load(path)


@given(st.sampled_from(SAMPLES), st.floats(0, 0.999))
def test_a_cut_file_is_refused(path, sample, share):
    content = sample.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(eout.InputError, match="damaged"):
        eout.load(path)


@settings(max_examples=150)
@given(st.sampled_from(SAMPLES), st.integers(0, 2**32))
def test_damaged_arrays(path, sample, seed):
    rng, entries = np.random.default_rng(seed), entries_of(sample)
    name = rng.choice([name for name in entries if name.endswith(".npy")])
    array = np.load(io.BytesIO(entries[name]))
    if array.size and rng.random() < 0.7:
        cells = array.reshape(-1).view(np.uint8)
        cells[rng.integers(len(cells), size=2)] = rng.choice([0, 1, 2, 127, 255], size=2)
    else:
        array = [np.atleast_1d(array)[:-1], array.T, array[None], np.zeros(array.shape, np.int8)][
            rng.integers(4)
        ]
    content = io.BytesIO()
    np.save(content, array)
    write(path, {**entries, name: content.getvalue()})
    open_and_use(path, sample)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@settings(max_examples=150)
@given(
    st.sampled_from(SAMPLES),
    st.integers(0, 2**32),
    st.sampled_from([None, -1, 0, 3, 10**30, 1e308, "", "trees", "date", "\x1b[2J", [], {}, [[]], True]),
)
def test_damaged_manifests(path, sample, seed, value):
    entries = entries_of(sample)
    manifest = json.loads(entries["manifest.json"])
    choices = list(places(manifest if seed % 3 == 0 else manifest["model"]))
    node, key = choices[np.random.default_rng(seed).integers(len(choices))]
    node[key] = value
    write(path, {**entries, "manifest.json": json.dumps(manifest)})
    open_and_use(path, sample)
