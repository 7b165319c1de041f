"""Run simulations, a process per core, and print each as a Markdown table."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks.simulations import bands, choices, coverage, duplicates, findings, scenarios, silence_notes

SIMULATIONS = {
    "coverage": coverage,
    "bands": bands,
    "findings": findings,
    "choices": choices,
    "scenarios": scenarios,
    "duplicates": duplicates,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulations", description=__doc__)
    parser.add_argument("simulation", choices=SIMULATIONS)
    parser.add_argument("cases", nargs="*", help="run only the cases whose names hold one of these words")
    parser.add_argument("--draws", type=int, help="studies for each case, instead of the usual number")
    options = parser.parse_args()
    simulation = SIMULATIONS[options.simulation]
    print(f"| case | {' | '.join(simulation.HEADINGS)} |\n" + "|---" * (1 + len(simulation.HEADINGS)) + "|")
    with ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"), initializer=silence_notes
    ) as pool:
        for case in simulation.CASES:
            if not options.cases or any(word in case for word in options.cases):
                seeds = range(options.draws or simulation.DRAWS)
                draws = list(pool.map(simulation.draw, [case] * len(seeds), seeds))
                print(f"| {case} | {' | '.join(simulation.summarise(draws))} |", flush=True)


if __name__ == "__main__":
    main()
