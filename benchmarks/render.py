"""Fill the generated blocks of the manual from the raw results in benchmarks/results."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks import records
from benchmarks.races import Race
from benchmarks.shapes.catalog import ENTRIES
from benchmarks.shapes.data import SHAPES, SMALL

RESULTS = Path(__file__).parent / "results"
PAGES = [Path(__file__).parents[1] / "docs" / name for name in ("benchmarks.md", "benchmark-results.md")]
BLOCK = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
NOTHING = "No results are recorded."

PEERS = {
    "lightgbm": "LightGBM, default",
    "catboost": "CatBoost, default",
    "flaml": "FLAML, 30 s",
    "autogluon": "AutoGluon, 60 s",
}
# The study's boosting settings were chosen on these.
TUNED_ON = {
    "titanic",
    "adult",
    "telco_churn",
    "phoneme",
    "letter",
    "ames_housing",
    "california_housing",
    "concrete",
}


def table(head: list[str], rows: Iterable[list[str]], otherwise: str = NOTHING) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) if lines[1:] else otherwise


def by_table(cases: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    tables = defaultdict(dict)
    for case in cases:
        name, contender = case["name"].split("/")
        tables[name][contender] = case
    return {name: scores for name, scores in tables.items() if "eout" in scores}


def accuracy_summary(cases: list[dict[str, Any]]) -> str:
    rows = []
    for peer, title in PEERS.items():
        pairs = {name: (each["eout"], each[peer]) for name, each in by_table(cases).items() if peer in each}
        if not pairs:
            continue
        ratios = {name: ours["loss"] / theirs["loss"] for name, (ours, theirs) in pairs.items()}
        untuned = [ratio for name, ratio in ratios.items() if name not in TUNED_ON]
        totals = (sum(case["seconds"] for case in side) for side in zip(*pairs.values(), strict=True))
        rows.append(
            [
                title,
                f"{statistics.median(ratios.values()):.3f}",
                f"{statistics.median(untuned):.3f}" if untuned else "-",
                f"{sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}",
                f"{max(ratios.values()):.3f} ({max(ratios, key=ratios.get)})",
                " / ".join(f"{total:.0f}" for total in totals),
            ]
        )
    return table(
        ["peer", "median ratio", "on untuned tables", "tables won", "worst", "seconds, eout / peer"], rows
    )


def accuracy_table(cases: list[dict[str, Any]]) -> str:
    def cell(case: dict[str, Any] | None) -> str:
        return f"{case['loss']:.5g} ({case['seconds']:.1f} s)" if case else ""

    tables = by_table(cases)
    peers = [peer for peer in PEERS if any(peer in scores for scores in tables.values())]
    rows = (
        [
            name,
            "yes" * (name in TUNED_ON),
            scores["eout"]["chosen"],
            *(cell(scores.get(who)) for who in ("eout", *peers)),
        ]
        for name, scores in tables.items()
    )
    return table(["table", "tuned on", "chosen", "eout", *map(PEERS.get, peers)], rows)


def speed_summary(groups: dict[str, list[Race]]) -> str:
    rows = []
    for title, races in groups.items():
        if speed_ups := [race.speed_up for race in races if race.counts]:
            low, _, high = (
                statistics.quantiles(speed_ups, method="inclusive") if speed_ups[1:] else speed_ups * 3
            )
            under = (sum(speed_up < bar for speed_up in speed_ups) for bar in (2, 1))
            counts = len(speed_ups), *under, len(races) - len(speed_ups)
            rows.append(
                [
                    title,
                    f"**{statistics.median(speed_ups):.1f}x**",
                    f"{low:.1f} to {high:.1f}",
                    *map(str, counts),
                ]
            )
    head = ["races", "median speed-up", "middle half", "counted", "under 2x", "under 1x", "not counted"]
    return table(head, rows, "No race counts." if any(groups.values()) else NOTHING)


def race_table(races: Iterable[Race], otherwise: str = NOTHING) -> str:
    rows = ([f"`{race.name}`", race.about, *race.cells()] for race in races)
    return table(["race", "job", "eout", "fastest peer", "speed-up"], rows, otherwise)


def job_table(races: list[Race]) -> str:
    def row(race: Race) -> list[str]:
        peaks = (f"{race.figures[who]['peak_mb']:.0f}" for who in ("eout", race.rival))
        return [f"`{race.name}`", race.about, *race.cells(), " / ".join(peaks)]

    head = ["workload", "job", "eout", "fastest peer", "speed-up", "peak MB, eout / peer"]
    return table(head, (row(race) for race in races if race.is_complete))


def matrix(races: list[Race]) -> str:
    """Return a table of estimators by shapes, with the speed-ups of fitting and predicting in each cell."""
    cells: dict[tuple[str, str], list[str]] = defaultdict(list)
    for race in races:
        name, shape, _ = race.name.split("/")
        cells[name, shape].append(race.marked_speed_up() if race.is_complete else "-")
    names = [name for name in ENTRIES if any((name, shape) in cells for shape in SHAPES)]
    rows = ([f"`{name}`", *(" / ".join(cells[name, shape]) for shape in SHAPES)] for name in names)
    return table(["fit / predict", *SHAPES], rows)


def setup_text(setups: dict[str, dict[str, Any]]) -> str:
    """Describe each machine once, with the runs that it did."""
    runs = defaultdict(list)
    for name, setup in setups.items():
        if setup:
            versions = ", ".join(f"{package} {version}" for package, version in setup["versions"].items())
            limits = "".join(f", {key}={value}" for key, value in setup["thread_limits"].items())
            cores = f"{setup['cores']} cores ({setup['processor']}{', AVX-512' * setup['avx512']}{limits})"
            runs[f"{setup['system']}, {cores}, {setup['memory_gb']} GB. {versions}."].append(
                f"`{name}` (seed {setup['seed']})"
            )
    return "\n\n".join(f"{', '.join(names)}: {machine}" for machine, names in runs.items()) or NOTHING


def blocks(folder: Path) -> dict[str, str]:
    setups, cases = {}, {}
    for name in ("accuracy", "jobs", "shapes"):
        setups[name], cases[name] = records.read(folder / f"{name}.jsonl")
    jobs, shapes = ([Race(**case) for case in cases[name]] for name in ("jobs", "shapes"))
    races = sorted((race for race in jobs + shapes if race.is_complete), key=lambda race: race.speed_up)
    large = [race for race in shapes if race.name.split("/")[1] not in SMALL]
    large_fits = [race for race in large if race.name.endswith("/fit")]
    failures = ([f"`{race.name}`", *failure] for race in jobs + shapes for failure in race.failed.items())
    none = "None in this run." if races else NOTHING
    return {
        "setup": setup_text(setups),
        "accuracy-summary": accuracy_summary(cases["accuracy"]),
        "accuracy": accuracy_table(cases["accuracy"]),
        "speed-summary": speed_summary(
            {"drawn shapes": shapes, "of those, large fits": large_fits, "larger jobs": jobs}
        ),
        "peer-wins": race_table((race for race in races if race.speed_up < 1 or not race.is_equal), none),
        "jobs": job_table(jobs),
        "shapes": matrix(shapes),
        "under-goal": race_table((race for race in races if race in large and race.speed_up < 2), none),
        "failures": table(["race", "contender", "reason"], failures, none),
    }


def filled(page: str, texts: dict[str, str]) -> str:
    return BLOCK.sub(lambda block: f"{block[1]}\n{texts[block[2]]}\n\n{block[3]}", page)


if __name__ == "__main__":
    texts = blocks(RESULTS)
    for path in PAGES:
        path.write_text(filled(path.read_text("utf-8"), texts), "utf-8")
        print(f"Wrote docs/{path.name}")
