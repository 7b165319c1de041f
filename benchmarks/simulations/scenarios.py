"""Are hidden groups and time order found, and does the interval for that use hold the true error?"""

from functools import partial

import numpy as np

import eout

DRAWS = 200
HEADINGS = ("raised", "the right column", "coverage", "no interval", "in 80% and 95% prediction intervals")
FRESH_GROUPS = 1500


def grouped(rng, n_groups, key, shuffled=True):
    """Subjects differ in their inputs and, apart from that, in their targets."""

    def table(n_groups, size, first):
        group = np.repeat(np.arange(n_groups), size)
        group = rng.permutation(group) if shuffled else group
        traits = rng.normal(size=(n_groups, 4))[group]
        if key == "traits":
            traits = (traits * [6, 4, 1, 1]).round()
        else:
            traits += rng.normal(0, 0.15, traits.shape)
        dose = rng.normal(size=len(group))
        columns = {f"x{j}": values for j, values in enumerate(traits.T)}
        columns |= {"y": dose + 1.5 * rng.normal(size=n_groups)[group] + rng.normal(0, 0.7, len(group))}
        if key == "number":
            columns["unit"] = 100 + first + group % 40
        if key == "label":
            columns["unit"] = np.char.add("s", (first + group).astype(str))
        return columns | ({} if key == "clusters" else {"dose": dose})

    return table(n_groups, 400 // n_groups, 0), table(FRESH_GROUPS, 2, n_groups)


def in_time(rng, level, spelling, as_events=False):
    """The fresh rows are the next quarter as many. Events fall on days drawn at random."""
    n_rows, x = 500, rng.normal(size=(2, 500))
    levels = {
        "walk": rng.normal(0, 0.5, n_rows).cumsum(),
        "growth": 20 * np.exp(np.arange(n_rows) * 0.005 + rng.normal(0, 0.01, n_rows).cumsum()),
        "none": np.zeros(n_rows),
    }
    day = np.datetime64("2015-01-01") + np.arange(n_rows)
    spelled = {
        "date": {"when": day},
        "year": {"when": 1980 + np.arange(n_rows) // 20},
        "yyyymmdd": {"when": np.char.replace(day.astype(str), "-", "").astype(int)},
        "unix": {"when": day.astype("M8[s]").astype(int) + rng.integers(0, 80_000, n_rows)},
        "rows": {"index": levels[level] + rng.normal(0, 0.5, n_rows).cumsum()},
    }
    days = np.sort(rng.integers(0, n_rows, n_rows)) if as_events else np.arange(n_rows)
    table = {
        "a": x[0],
        "b": x[1],
        **{name: values[days] for name, values in spelled[spelling].items()},
        "y": levels[level][days] + x.sum(axis=0) + rng.normal(size=n_rows),
    }
    known = np.arange(400) if spelling == "rows" else rng.permutation(400)
    return tuple({name: values[rows] for name, values in table.items()} for rows in (known, slice(400, None)))


def independent(rng, kind):
    def table(n_rows):
        x, age, level = rng.normal(size=n_rows), rng.integers(18, 70, n_rows), rng.integers(0, 8, n_rows)
        noise = {
            "lognormal": rng.lognormal(0, 1.25, n_rows),
            "zero-inflated": (rng.random(n_rows) < 0.1) * rng.lognormal(1, 1, n_rows),
        }.get(kind, rng.normal(size=n_rows))
        y = x + np.sin(age / 8) + np.array([0, 2, -1, 3, 1, -2, 0, 1])[level] + noise
        return {"x": x, "age": age, "kind": np.array(list("abcdefgh"))[level], "y": y}

    known = table(600)
    order = np.argsort(known[kind], kind="stable") if kind in known else slice(None)
    return {name: values[order] for name, values in known.items()}, table(60_000)


CASES = {
    "40 groups, numbered": (partial(grouped, n_groups=40, key="number"), {}),
    "8 groups, labelled": (partial(grouped, n_groups=8, key="label"), {}),
    "50 groups with no key, and constant traits": (partial(grouped, n_groups=50, key="traits"), {}),
    "40 groups with no key, as clusters": (partial(grouped, n_groups=40, key="clusters"), {}),
    **{
        f"a random walk, by {spelling}": (partial(in_time, level="walk", spelling=spelling), {})
        for spelling in ("year", "yyyymmdd", "unix", "rows")
    },
    "--group, 3 groups": (partial(grouped, n_groups=3, key="label"), {"group": "unit"}),
    "--group, 6 groups": (partial(grouped, n_groups=6, key="label"), {"group": "unit"}),
    "--time, a random walk": (partial(in_time, level="walk", spelling="date"), {"time": "when"}),
    "--time, growth": (partial(in_time, level="growth", spelling="date"), {"time": "when"}),
    "independent, with a date": (partial(in_time, level="none", spelling="date"), {}),
    "independent, sorted by an input": (partial(independent, kind="age"), {}),
    "independent, sorted by the target": (partial(independent, kind="y"), {}),
    "independent, lognormal errors": (partial(independent, kind="lognormal"), {}),
    "independent, zero-inflated errors": (partial(independent, kind="zero-inflated"), {}),
    **{
        f"--time, events, {level}": (
            partial(in_time, level=level, spelling="date", as_events=True),
            {"time": "when"},
        )
        for level in ("walk", "growth")
    },
}


def draw(case, seed):
    make, options = CASES[case]
    known, fresh = make(np.random.default_rng([seed, list(CASES).index(case)]))
    models = ["linear"] if options or case.startswith("independent") else ["linear", "neighbors"]
    result = eout.learn(known, "y", models=models, jobs=1, **options)
    summary, truth = result.to_dict(), np.sqrt(np.mean((result.model.predict(fresh) - fresh["y"]) ** 2))
    score = next(iter(summary["scenarios"]), summary["test"])
    fixes = [
        finding["fix"]
        for finding in summary["findings"]
        if finding["code"] != "target-leak" and finding["doubt"]
    ]
    wanted = "--group unit" if "unit" in known else "--time when" if "when" in known else None
    covered = score["high"] is not None and score["low"] <= truth <= score["high"]
    n_rows = ((summary.get("time") or {}).get("series") or {}).get(
        "horizon"
    )  # Series: as far as it was tested.
    near = {name: values[:n_rows] for name, values in fresh.items()}
    ends = (np.asarray(result.model.predict_interval(near, level=level)).T for level in (0.8, 0.95))
    inside = [np.mean((low <= near["y"]) & (near["y"] <= high)) for low, high in ends]
    return bool(fixes), fixes == [wanted], covered, score["high"] is None, inside


def summarise(draws):
    raised, is_right, covered, is_silent, inside = map(np.array, zip(*draws, strict=True))
    return [
        f"{raised.mean():.1%} of {len(draws)}",
        f"{is_right[raised].mean():.0%}" if raised.any() else "-",
        "-" if is_silent.all() else f"{covered[~is_silent].mean():.1%}",
        f"{is_silent.mean():.0%}",
        ", ".join(f"{share:.0%}" for share in inside.mean(axis=0)),
    ]
