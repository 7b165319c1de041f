"""The promises of the format: old files predict as they did, and the manual is enough to read them."""

import dataclasses
import json
import typing
import zipfile

import numpy as np
import pytest

import eout
from eout.learners.kernel.functions import NAMES
from eout.learners.neighbors.models.votes import WEIGHTINGS
from eout.learners.trees.flat import CATEGORY
from eout.model.encoder import TERMS
from eout.model.file import FORMAT_VERSION, read_file
from eout.model.inputs import DATE_PARTS
from eout.model.manifest import PREDICTORS
from eout.model.migrations import migrated
from eout.model.states import States
from eout.study.data.schema import INPUT_KINDS
from eout.table.inference.dates import ORDER_WORDS
from eout.table.parse import parse_columns
from eout.table.read import read_table
from eout.table.target import Label
from eout.tasks import TASKS
from eout.tasks.decision import Decision
from tests.model.reader import Reader
from tests.model.samples import SAMPLES, predictions, rows_for

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)

LINKS = [link for task in TASKS.values() for link in task.links]
KINDS = {
    "predictor": PREDICTORS,
    "term": TERMS,
    "column": INPUT_KINDS,
    "date part": DATE_PARTS,
    "date order": ORDER_WORDS,
    "decimal": ".,",
    "label": typing.get_args(Label),
    "link": LINKS,
    "decision": [field.name for field in dataclasses.fields(Decision)],
    "band": ["knots", "below", "above", "stretch", "widening"],
    "axis": range(3),
    "power": [None, 1, 1.5],
    "time": [None, "damped"],
    "tree rule": range(CATEGORY + 1),
    "kernel": range(len(NAMES)),
    "weighting": range(len(WEIGHTINGS)),
    "degree": range(3),
    **dict.fromkeys(["gaussian", "products", "lowest", "exposure", "many classes"], (False, True)),
}


def assert_as_saved(sample, predicted, numbers):
    expected = json.loads(sample.with_suffix(".predicted").read_text("utf-8"))
    assert predicted == (pytest.approx(expected, rel=1e-6) if isinstance(expected[0], float) else expected)
    assert isinstance(predicted[0], type(expected[0]))
    np.testing.assert_allclose(numbers, np.loadtxt(sample.with_suffix(".txt")), rtol=1e-6)


@each_sample
def test_saved_models_keep_predicting_the_same(sample):
    model, rows = eout.load(sample), rows_for(sample)
    assert_as_saved(sample, model.predict(rows).tolist(), predictions(model, rows))


def test_a_reader_written_from_the_manual_agrees_and_meets_every_kind():
    met = set()
    for sample in SAMPLES:
        if sample.stem.endswith("series"):  # The manual leaves their features to the source.
            continue
        reader = Reader(sample)
        predicted, numbers = zip(*map(reader.predict, rows_for(sample)), strict=True)
        assert_as_saved(sample, list(predicted), numbers)
        met |= reader.met
    assert [(what, kind) for what, kinds in KINDS.items() for kind in kinds if (what, kind) not in met] == []


def keys_in(node):
    if isinstance(node, dict):
        return set(node) | keys_in([value for key, value in node.items() if key != "size"])
    return set().union(*map(keys_in, node)) if isinstance(node, list) else set()


@each_sample
def test_the_manual_names_every_key_and_kind(sample, pytestconfig):
    with zipfile.ZipFile(sample) as archive:
        names = keys_in({**json.loads(archive.read("manifest.json")), "result": None})
    names -= {*vars(States)["__annotations__"], "layer_2", "layer_3"}  # The manual sums these up.
    names |= {*PREDICTORS, *TERMS, *DATE_PARTS, *INPUT_KINDS, *LINKS}
    manual = "".join(
        (pytestconfig.rootpath / "docs" / page).read_text("utf-8") for page in ("model-file.md", "text.md")
    )
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_format_1_keeps_its_id_its_zone_and_its_century():
    for sample in (sample for sample in SAMPLES if sample.name.startswith("version1")):
        *_, manifest, arrays = read_file(sample, lambda contents: contents)
        before, model = json.dumps(manifest), eout.load(sample)
        assert migrated(manifest, arrays)["version"] == FORMAT_VERSION
        assert json.dumps(manifest) == before
        assert model.result["id"] == manifest["result"]["id"]
        for column in (column for column in model.schema.columns if column.kind == "date"):
            table = read_table({column.name: ["1970-01-01 03:00+01:00", "1 Jan 49"]})
            assert parse_columns(table, [column]).values[column.name].tolist() == [7200, 2493072000]
