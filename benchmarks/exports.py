"""Export the public tables' models, and run them on held-out rows elsewhere. A wrong answer stops the run.

`default` runs each default model in ONNX Runtime, and with --node also from Node and in Chromium. `readable` and
`boosted` run those models in DuckDB, SQLite and PostgreSQL. `race` sets a booster beside LightGBM, in ONNX Runtime.
"""

import argparse
import functools
import json
import logging
import os
import subprocess
import tempfile
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from shutil import copy

import numpy as np
import onnxruntime
import pandas as pd

import eout
from benchmarks.accuracy import tidy, write_parts
from benchmarks.workload import public_data
from eout.model.forecaster import Forecaster
from tests.export.runners import assert_as_model, assert_exports, feeds, postgres_server, typed

SCRIPTS = Path(__file__).parent / "scripts"
OPTIONS = {"default": {}, "readable": {"prefer": "readable"}, "boosted": {"models": ["boosting"], "folds": 1}}
MOST_ROWS = 1000
RACED_ROWS = 10_000


def fit(task: dict, folder: Path, **options: object) -> eout.Model:
    """Free text and series cannot be exported, so such a model is fitted again without the text, or the time."""
    roles = {"time": task["time"], "group": task["group"], "test_size": 0}
    model = eout.learn(folder / "train.csv", task["target"], **roles, **options).model
    if isinstance(model.ensemble, Forecaster):
        return fit(task | {"time": None}, folder, **options)
    return fit(task, folder, **options, drop=model.schema.texts) if model.schema.texts else model


def in_javascript(model: eout.Model, rows: pd.DataFrame, folder: Path, node: Path, in_browser: bool) -> dict:
    """`node` is a folder in which npm has installed onnxruntime-node and onnxruntime-web."""
    given = [
        [None if cell != cell else cell for cell in cells.tolist()]
        for cells in feeds(model, typed(model, rows))
    ]
    (node / "rows.json").write_text(json.dumps(given))
    for file in (folder / "model.onnx", SCRIPTS / "onnx.mjs"):
        copy(file, node)
    if in_browser:
        (node / "index.html").write_text('<script type="module" src="onnx.mjs"></script>')
        answers = _posted_by_page(node, folder)
    else:
        answers = json.loads(
            subprocess.run(["node", "onnx.mjs"], cwd=node, capture_output=True, check=True).stdout
        )
    if model.decision:
        columns = np.reshape(answers["probabilities"], (len(rows), -1)).T
        answers |= dict(zip((f"p_{label}" for label in model.classes_), columns, strict=True))
    return answers


def _posted_by_page(site: Path, profile: Path) -> dict:
    posted, is_done = {}, threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self) -> None:
            posted.update(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            is_done.set()

        def log_message(self, *_: object) -> None: ...

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
        flags += " disable-sync" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [
            "chromium",
            *(f"--{flag}" for flag in flags.split()),
            f"--user-data-dir={profile}/chromium",
        ]
        with subprocess.Popen(
            [*command, f"http://127.0.0.1:{server.server_port}/"], stderr=subprocess.DEVNULL
        ) as browser:
            is_done.wait(180)
            browser.terminate()
        server.shutdown()
    return posted


def race(task: dict, folder: Path, truth: np.ndarray) -> str:
    """LightGBM gets the fewest rounds that match our held-out loss, or else its best number."""
    import lightgbm
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn.metrics import log_loss, root_mean_squared_error

    model, new = fit(task, folder, **OPTIONS["boosted"]), pd.read_csv(folder / "test.csv", dtype=str)
    is_classes = task["task"] != "regression"
    truth = truth if is_classes else truth.astype(float)
    loss = (
        log_loss(truth, model.predict_proba(new))
        if is_classes
        else root_mean_squared_error(truth, model.predict(new))
    )
    X, y, X_new = tidy(task, folder / "train.csv", folder / "test.csv")
    if is_classes:
        y, truth = (np.searchsorted(np.unique(y), labels) for labels in (y, truth))
    peer = (lightgbm.LGBMClassifier if is_classes else lightgbm.LGBMRegressor)(learning_rate=0.05, verbose=-1)
    peer.set_params(n_estimators=2000).fit(
        X, y, eval_X=X_new, eval_y=truth, callbacks=[lightgbm.early_stopping(50, verbose=False)]
    )
    [losses] = peer.evals_result_["valid_0"].values()
    losses = np.array(losses) ** (1 if is_classes else 0.5)
    n_rounds = 1 + int(np.argmax(losses <= max(loss, losses.min())))
    peer.set_params(n_estimators=n_rounds).fit(X, y)
    options = {"zipmap": False} if is_classes else {}
    theirs = convert_lightgbm(
        peer, initial_types=[("X", FloatTensorType([None, X.shape[1]]))], **options
    ).SerializeToString()
    ours = eout.export(model, folder / "model.onnx").path.read_bytes()
    rows = np.resize(np.arange(len(new)), RACED_ROWS)
    coded = X_new.apply(lambda cells: cells.cat.codes if cells.dtype == "category" else cells).to_numpy(
        np.float32
    )
    seconds = [
        _least_seconds(ours, feeds(model, typed(model, new.iloc[rows]))),
        _least_seconds(theirs, [coded[rows]]),
    ]
    return (
        f"loss {loss / losses[n_rounds - 1]:.3f}, time {seconds[0] / seconds[1]:.2f} and size "
        f"{len(ours) / len(theirs):.2f} of LightGBM's ({seconds[0] * 1e3:.0f} ms, {len(ours) / 1e6:.2f} MB)"
    )


def _least_seconds(graph: bytes, inputs: list[np.ndarray]) -> float:
    """On one thread. Ours also reads the labels, and gives intervals."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session, seconds = onnxruntime.InferenceSession(graph, settings), []
    given = dict(zip((each.name for each in session.get_inputs()), inputs, strict=True))
    for _ in range(3):
        started = time.process_time()
        session.run(None, given)
        seconds.append(time.process_time() - started)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*OPTIONS, "race"])
    parser.add_argument("tables", nargs="*", help="Default: all.")
    parser.add_argument("--node", type=Path, help="A folder with onnxruntime-node and onnxruntime-web.")
    given = parser.parse_args()
    logging.getLogger("eout").setLevel(logging.ERROR)
    tasks = json.loads(public_data("tables", "tasks.json").read_text())
    for number, task in enumerate(task for task in tasks if task["name"] in (given.tables or [task["name"]])):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            truth = write_parts(task, 0, folder := Path(name))
            if given.part == "race":
                print(task["name"], race(task, folder, truth), flush=True)
                continue
            model = fit(task, folder, **OPTIONS[given.part])
            rows = pd.read_csv(folder / "test.csv", dtype=str, na_filter=False, nrows=MOST_ROWS)
            if given.part == "default":
                assert_exports(model, rows, folder, places := ["onnx"])
                for place in ["node", "chromium"][: bool(given.node) * (1 if number else 2)]:
                    assert_as_model(
                        in_javascript(model, rows, folder, given.node, place == "chromium"), model, rows
                    )
                    places.append(place)
            else:
                with postgres_server() as postgres:
                    assert_exports(model, rows, folder, places := ["duckdb", "sqlite", "postgres"], postgres)
            size = next(folder.glob("model.*")).stat().st_size
            print(f"{task['name']}: {size / 1e6:.2f} MB, the same answers in {', '.join(places)}", flush=True)


if __name__ == "__main__":
    main()
