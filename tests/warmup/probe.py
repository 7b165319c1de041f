"""Run the exercises and then other jobs, and print what the exercises missed. It needs a process of its own."""

import importlib
import json
import pkgutil
import sys
import warnings

import numpy as np
import pandas as pd
from numba.core.dispatcher import Dispatcher
from scipy.sparse import csc_matrix, random_array
from sklearn.base import is_classifier
from sklearn.utils import get_tags

import eout
from eout.warmup.exercises import EXERCISES
from tests.made_up import customers, noisy_line
from tests.model.samples import SAMPLES, rows_for


def kernels():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("eout.")]
    return {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}


def name_of(kernel):
    return f"{kernel.py_func.__module__}.{kernel.py_func.__name__}"


def signatures():
    """Whether it was compiled or found in the cache, a kernel that has run has its signature."""
    return {f"{name_of(kernel)}{signature}" for kernel in kernels() for signature in kernel.signatures}


def unreached():
    """Return the kernels that have not run, and that none that has run calls."""
    for package in "learners", "estimators", "model", "study":
        for module in pkgutil.walk_packages([f"{eout.__path__[0]}/{package}"], f"eout.{package}."):
            importlib.import_module(module.name)
    waiting = [kernel for kernel in kernels() if kernel.signatures]
    left = kernels() - set(waiting)
    while waiting:
        caller = waiting.pop().py_func
        named = [caller.__globals__.get(name) for name in caller.__code__.co_names]
        called = {kernel for kernel in left if any(kernel is value for value in named)}
        waiting, left = [*waiting, *called], left - called
    return sorted(map(name_of, left))


def use_every_estimator():
    table = noisy_line(90, 9, seed=1)
    X, y = table.drop(columns="y"), table.y
    for name in eout.__all__:
        if not hasattr(kind := getattr(eout, name), "fit") or name.startswith("Auto"):
            continue
        forms = [X, X.astype(np.float32), X.round().astype(int).to_numpy()]
        forms += [csc_matrix(X.to_numpy())] if get_tags(kind()).input_tags.sparse else []
        if len(forms) > 3 and kind is not eout.BestSubsetRegressor:
            forms.append(random_array((len(X), 900), density=0.005, format="csr", random_state=0))
        for rows in forms:
            fitted = kind().fit(rows, pd.qcut(y, 4, labels=False) if is_classifier(kind()) else y)
            for method in {"predict", "predict_proba", "transform", "kneighbors"} & set(dir(fitted)):
                getattr(fitted, method)(rows[:7])


def run_studies():
    table = customers(150).assign(shop=lambda t: t.index % 30, weight=lambda t: 1 + t.index % 4)
    eout.learn(table, "churn", group="shop", weight="weight", folds=1).model.predict(table)
    eout.learn(table, "spend", time="joined", metric="mae", folds=1).model.predict(table[:1])
    eout.learn(table, "plan", population=table[::2], folds=1)
    for sample in SAMPLES:
        eout.load(sample).predict(rows_for(sample))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for exercise in EXERCISES.values():
        exercise()
    warmed, never_run = signatures(), unreached()
    use_every_estimator()
    run_studies()
    print(json.dumps({"unreached": never_run, "needed later": sorted(signatures() - warmed)}))
