"""The manual's page on deploying gives the model's own answers."""

import json
import socket
import threading
from http.client import HTTPConnection

import pandas as pd
import uvicorn
from numpy.testing import assert_allclose

from eout.cli.main import run
from tests.test_docs import ROOT, examples, files  # noqa: F401


def test_in_mlflow_and_behind_a_web_service(files):  # noqa: F811
    names = {}
    for example in examples(ROOT / "docs" / "deploying.md"):
        exec(example, names) if isinstance(example, str) else run(example)
    expected = names["model"].predict_proba("new.csv")
    assert_allclose(names["probabilities"], expected)

    server = uvicorn.Server(uvicorn.Config(names["app"], log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (serving := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        client = HTTPConnection(*listener.getsockname(), timeout=60)

        def post(rows):
            client.request("POST", "/predict", rows, {"Content-Type": "application/json"})
            return (response := client.getresponse()).status, json.load(response)

        answered, refused = post(pd.read_csv("new.csv").to_json(orient="records")), post('[{"plan": "pro"}]')
        server.should_exit = True
        serving.join(30)
    assert_allclose(pd.DataFrame(answered[1]), expected)
    assert (refused[0], "tenure" in refused[1]["detail"]) == (422, True)
