"""Text tables: a default study beside TF-IDF with tuned logistic regression, in CPU seconds.

    python benchmarks/text.py FOLDER [--only eout|peer] [--tables NAME...] [--validate]

Each table has the columns `text`, `label` and `held_out`.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import eout

PEERS = {"words": {"ngram_range": (1, 2)}, "characters": {"analyzer": "char_wb", "ngram_range": (2, 5)}}
Run = tuple[str, np.ndarray, np.ndarray]  # A name, the classes, and the test rows' probabilities.


def peers(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[Run]:
    for name, settings in PEERS.items():
        tuned = LogisticRegressionCV(Cs=[1, 10, 100, 1000], cv=3, scoring="neg_log_loss")
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True, min_df=2, **settings), tuned)
        model.fit(train["text"], train["label"])
        yield f"TF-IDF of {name}", model.classes_, model.predict_proba(test["text"])


def ours(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[Run]:
    model = eout.learn(train, target="label", test_size=0).model
    yield "eout", np.asarray(model.classes_), np.asarray(model.predict_proba(test[["text"]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["eout", "peer"])
    parser.add_argument("--tables", nargs="*", default=["sms_spam", "banking77", "wisesight_thai"])
    parser.add_argument("--validate", action="store_true", help="score a fifth of the training rows instead")
    options = parser.parse_args()
    for table in options.tables:
        rows = pd.read_csv(options.folder / f"{table}.csv.gz", keep_default_na=False)
        is_test = rows.pop("held_out") == 1
        train, test = rows[~is_test], rows[is_test]
        if options.validate:
            test = train.sample(frac=0.2, random_state=0)
            train = train.drop(test.index)
        for side in {"eout": [ours], "peer": [peers], None: [ours, peers]}[options.only]:
            started = time.process_time()
            for name, classes, probabilities in side(train, test):
                seconds = time.process_time() - started
                error = np.mean(classes[probabilities.argmax(axis=1)] != test["label"])
                order = np.argsort(classes)
                loss = log_loss(test["label"], probabilities[:, order], labels=classes[order])
                print(
                    f"{table:16}{name:22} error {error:6.2%}  log loss {loss:.4f}  {seconds:6.1f} s",
                    flush=True,
                )
                started = time.process_time()


if __name__ == "__main__":
    main()
