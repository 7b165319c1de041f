"""How often are planted faults found, and how often is an honest table accused?"""

import numpy as np

import eout

DRAWS = 200
HEADINGS = ("finding", "raised")


def honest(rng, classes):
    """Return a table of random size, width, signal and class balance."""
    n_rows, n_columns = int(rng.integers(300, 1500)), int(rng.integers(3, 9))
    X = rng.normal(size=(n_rows, n_columns))
    signal = X @ rng.uniform(0.3, 1, n_columns)
    y = signal + rng.normal(0, rng.uniform(0.7, 1.5) * signal.std(), n_rows)
    table = {f"x{j}": values for j, values in enumerate(X.T)}
    return {
        **table,
        "y": y > np.quantile(y, rng.uniform(0.5, 0.85)) if classes else np.exp(0.3 * y / y.std()) * 100,
    }


def recoded(rng, y):
    return {"leak": np.where(y, "closed", "open") if y.dtype == bool else np.log(y) * rng.uniform(-3, 3)}


def noisy_copy(rng, y):
    if y.dtype == bool:
        return {"leak": y ^ (rng.random(len(y)) < rng.uniform(0.005, 0.05))}
    return {"leak": y + rng.normal(0, rng.uniform(0.02, 0.2) * y.std(), len(y))}


def by_gaps(rng, y):
    marked = y if y.dtype == bool else y > np.quantile(y, rng.uniform(0.3, 0.8))
    return {
        "leak": np.where(
            marked & (rng.random(len(y)) < rng.uniform(0.95, 1)), rng.normal(size=len(y)), np.nan
        )
    }


def summed(rng, y):
    first, *rest = (rng.dirichlet(np.ones(rng.integers(2, 6)), len(y)) * y[:, None]).round(2).T
    return {"leak": first, **{f"part{j}": part for j, part in enumerate(rest)}}


CASES = {
    "the target recoded": (recoded, "target-leak"),
    "a noisy copy of the target": (noisy_copy, "target-leak"),
    "gaps that follow the target": (by_gaps, "target-leak"),
    "parts that add up to the target": (summed, "target-leak"),
    "no leak": (None, "target-leak"),
    "a population drawn like the data": (None, "sampling-bias"),
}


def draw(case, seed):
    plant, code = CASES[case]
    rng = np.random.default_rng(seed)
    table, population = honest(rng, classes=seed % 2 and plant is not summed), None
    if code == "sampling-bias":
        table["town"] = rng.zipf(1.3, len(table["y"])).clip(max=200).astype("U3").astype(object) + "x"
        is_ours = rng.random(len(table["y"])) < 0.5
        table, population = (
            {name: values[side] for name, values in table.items()} for side in (is_ours, ~is_ours)
        )
    table |= plant(rng, table["y"]) if plant else {}
    findings = eout.learn(table, "y", models=["linear"], population=population, jobs=1).to_dict()["findings"]
    return code, any(f["code"] == code and (not plant or "leak" in f["columns"]) for f in findings)


def summarise(draws):
    return [f"`{draws[0][0]}`", f"{np.mean([raised for _, raised in draws]):.1%} of {len(draws)}"]
