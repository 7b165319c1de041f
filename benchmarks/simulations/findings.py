"""How often are planted faults found, and how often is an honest table accused?"""

import numpy as np

import eout
from eout.core.context import Context
from eout.study.budget import Budget
from eout.study.checks.suite import run_checks
from eout.study.data.prepare import prepare
from eout.study.data.roles import Roles
from eout.study.options import Options
from eout.table.read import read_table

DRAWS = 200
HEADINGS = ("finding", "raised")
WORDS = np.array([first + second for first in "bcdfghklmn" for second in ("ar", "el", "in", "ot", "us")])


def shape(rng):
    return int(rng.integers(300, 800)), int(rng.integers(3, 9))


def named(X, y):
    return {**{f"x{j}": values for j, values in enumerate(X.T)}, "y": y}


def honest(rng, classes, rare=False):
    """Return a table of random size, width, signal and class balance."""
    n_rows, n_columns = shape(rng)
    n_rows = int(rng.integers(5000, 10_000)) if rare else n_rows
    X = rng.normal(size=(n_rows, n_columns))
    signal = X @ rng.uniform(0.3, 1, n_columns)
    y = signal + rng.normal(0, rng.uniform(0.7, 1.5) * signal.std(), n_rows)
    cut = np.quantile(y, 0.997 if rare else rng.uniform(0.5, 0.85))
    return named(X, y > cut if classes else np.exp(0.3 * y / y.std()) * 100)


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


def mislabelled(rng, y):
    """Return the classes with up to 2% of the rarer one, and as many of the other, swapped."""
    return y ^ (rng.random(len(y)) < rng.uniform(0, 0.02) * np.where(y, 1, y.mean() / (1 - y.mean())))


def near_sum(rng, y):
    return summed(rng, y + rng.normal(0, rng.uniform(0.005, 0.02) * y.std(), len(y)))


def two_copies(rng, y):
    return noisy_copy(rng, y) | {"twin": noisy_copy(rng, y)["leak"]}


def by_zeros(rng, y):
    return {"leak": y * (rng.random(len(y)) < rng.uniform(0.65, 1)) * rng.lognormal(4, 1, len(y)).round(2)}


def dates(rng, y):
    if y.dtype == bool:
        days = np.where(mislabelled(rng, y), rng.integers(31, 90, len(y)), rng.integers(1, 31, len(y)))
    else:
        days = np.round(y).astype(int)
    start = np.datetime64("2018-01-01") + rng.integers(0, 2000, len(y))
    return {"opened": start.astype(str), "leak": (start + days).astype(str)}


def product(rng, y):
    amount = np.where(y, 100, 40) + rng.uniform(0, 60, len(y)) if y.dtype == bool else y
    quantity = rng.integers(1, 30, len(y))
    return {"quantity": quantity, "leak": (amount / quantity * rng.normal(1, 0.01, len(y))).round(3)}


def comparison(rng, y):
    due = rng.lognormal(7, 1, len(y)).round(2)
    in_full = 1 if rng.random() < 0.5 else rng.uniform(1, 1.3, len(y))
    share = np.where(mislabelled(rng, y), rng.uniform(0.3, 0.99, len(y)), in_full)
    return {"due": due, "leak": (due * share).round(2)}


def word(rng, y):
    says = rng.random(len(y)) < np.where(y, rng.uniform(0.7, 1), rng.uniform(0, 0.003))
    texts = [" ".join(words) for words in rng.choice(WORDS, (len(y), 6))]
    return {"leak": [text + " refunded" * bool(said) for text, said in zip(texts, says, strict=True)]}


def grades(rng, y):
    if y.dtype == bool:
        step = np.where(mislabelled(rng, y), rng.integers(20, 35, len(y)), rng.integers(0, 20, len(y)))
    else:
        step = np.argsort(np.argsort(y + rng.normal(0, 0.05 * y.std(), len(y)))) * 35 // len(y)
    return {
        "leak": ["ABCDEFG"[i // 5] for i in step],
        "twin": [f"{'ABCDEFG'[i // 5]}{i % 5 + 1}" for i in step],
    }


def amount_and_share(rng, y):
    has_some = rng.random(len(y)) < np.where(y, rng.uniform(0.85, 1), rng.uniform(0, 0.02))
    share = has_some * rng.uniform(0.05, 0.9, len(y))
    return {"leak": (share * rng.lognormal(8, 0.7, len(y))).round(2), "twin": share.round(3)}


def any_leak(rng, y):
    plants = [recoded, noisy_copy, by_gaps, by_zeros, dates, product, comparison, word, amount_and_share]
    return plants[rng.integers(len(plants))](rng, y)


def one_strong_column(rng, classes):
    """The column explains 70% to 90% of a number, or of the score behind a class."""
    X, explained = rng.normal(size=shape(rng)), rng.uniform(0.7, 0.9)
    rest = X[:, 1:] @ rng.uniform(0, 0.5, X.shape[1] - 1) + rng.normal(size=len(X))
    y = np.sqrt(explained) * X[:, 0] + np.sqrt(1 - explained) * rest / rest.std()
    return named(X, y > np.quantile(y, rng.uniform(0.5, 0.85)) if classes else y)


def easy_classes(rng, _):
    """Two to four clouds, whose centres are about 2 deviations apart along each column."""
    (n_rows, n_columns), n_classes = shape(rng), rng.integers(2, 5)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.normal(0, 1.5, (n_classes, n_columns))[y] + rng.normal(size=(n_rows, n_columns))
    return named(X, np.array(list("abcd"))[y])


def nearly_deterministic(rng, classes):
    X = rng.normal(size=(shape(rng)[0], rng.integers(5, 13)))
    y = X @ rng.uniform(0.3, 2, X.shape[1]) + rng.normal(0, 0.05, len(X))
    return named(X, y > np.quantile(y, rng.uniform(0.5, 0.85)) if classes else y)


def stores(rng, is_ragged):
    """Stores of very different sizes, at every date once (less the fifth that a seal takes) or any number of times."""
    n_stores, n_days = rng.integers(5, 40), rng.integers(20, 60)
    counts = rng.poisson(1.5, n_stores * n_days) if is_ragged else rng.random(n_stores * n_days) < 0.8
    day, store = np.divmod(np.repeat(np.arange(len(counts)), counts), n_stores)
    size = rng.lognormal(5, 1, n_stores)[store]
    return {
        "day": (np.datetime64("2022-01-01") + day).astype(str),
        "store": [f"store {number}" for number in store],
        "floor": (size * rng.lognormal(0, 0.1, n_stores)[store]).round(),
        "rain": rng.random(len(day)),
        "y": size * (1 + day / 500) * rng.lognormal(0, 0.05, len(day)),
    }


def rare(rng, _):
    return honest(rng, classes=True, rare=True)


def with_classes(rng, _):
    return honest(rng, classes=True)


def with_numbers(rng, _):
    return honest(rng, classes=False)


POPULATION = "a population drawn like the data"
CASES = {  # The table, and the leak that is planted in it.
    "the target recoded": (honest, recoded),
    "a noisy copy of the target": (honest, noisy_copy),
    "gaps that follow the target": (honest, by_gaps),
    "zeros that follow the target": (with_classes, by_zeros),
    "parts that add up to the target": (with_numbers, summed),
    "parts that nearly add up to it": (with_numbers, near_sum),
    "a difference of dates": (honest, dates),
    "a product": (honest, product),
    "a comparison of two amounts": (with_classes, comparison),
    "one give-away word": (with_classes, word),
    "two noisy copies": (honest, two_copies),
    "a grade and a sub-grade": (honest, grades),
    "an amount and its share": (with_classes, amount_and_share),
    "a leak at 0.3% positives": (rare, any_leak),
    "no leak": (honest, None),
    "no leak, 0.3% positives": (rare, None),
    "no leak, one strong column": (one_strong_column, None),
    "no leak, easy classes": (easy_classes, None),
    "no leak, a nearly deterministic target": (nearly_deterministic, None),
    "no leak, stores at every date": (stores, None),
    POPULATION: (honest, None),
}


def leaking_columns(cells):
    """Return the columns that the checks name as leaks. No ladder is fitted."""
    table, options = read_table(cells), Options("y")
    training = prepare(table, Roles.of(table, options), options, Context())
    findings = run_checks(training, "random", Budget(Context())).findings
    return {name for finding in findings if finding.code == "target-leak" for name in finding.columns}


def is_called_biased(rng, table):
    table["town"] = rng.zipf(1.3, len(table["y"])).clip(max=200).astype("U3").astype(object) + "x"
    is_ours = rng.random(len(table["y"])) < 0.5
    ours, population = (
        {name: values[side] for name, values in table.items()} for side in (is_ours, ~is_ours)
    )
    findings = eout.learn(ours, "y", models=["linear"], population=population, jobs=1).to_dict()["findings"]
    return any(finding["code"] == "sampling-bias" for finding in findings)


def draw(case, seed):
    """A leak counts as found only if every planted column is named, and no other."""
    make, plant = CASES[case]
    rng = np.random.default_rng(seed)
    table = make(rng, seed % 2)
    if case == POPULATION:
        return "sampling-bias", is_called_biased(rng, table)
    planted = plant(rng, table["y"]) if plant else {}
    named_columns = leaking_columns(table | planted)
    return "target-leak", named_columns == set(planted) if plant else bool(named_columns)


def summarise(draws):
    return [f"`{draws[0][0]}`", f"{np.mean([raised for _, raised in draws]):.1%} of {len(draws)}"]
