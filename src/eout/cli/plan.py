"""`eout plan`."""

import json
import math
from typing import Annotated, Any

from typer import Option

import eout
from eout.cli.options import AsJson
from eout.core.errors import InputError
from eout.core.text import percent


def plan(
    precision: Annotated[
        float | None, Option(metavar="E", help="How close the error rate must be known: 0.02 is 2 points.")
    ] = None,
    rows: Annotated[int | None, Option(metavar="N", help="How many test rows there are.")] = None,
    error_rate: Annotated[
        float, Option(metavar="P", help="The expected error rate; 0.5 is the worst case.")
    ] = 0.5,
    confidence: Annotated[float, Option(metavar="C", help="The chance that the claim holds.")] = 0.95,
    hypotheses: Annotated[int, Option(metavar="M", help="How many models will be scored on the rows.")] = 1,
    vc_dimension: Annotated[
        int | None, Option(metavar="D", help="Also give the VC bound, for a model trained on the rows.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """How many rows a precision needs (--precision), or what precision some rows give (--rows)."""
    if (precision is None) == (rows is None):
        raise InputError("Give either --precision, such as 0.02, or --rows, such as 1000.")
    for option, share in {"--precision": precision, "--confidence": confidence}.items():
        if share is not None and not 0 < share < 1:
            raise InputError(f"{option} must lie between 0 and 1 (0.05 is 5%), got {share:g}.")
    if hypotheses < 1:
        raise InputError(f"--hypotheses must be at least 1, got {hypotheses}.")
    theory, delta = eout.theory, 1 - confidence
    given: Any = precision or rows
    exact, hoeffding, vc = (
        (theory.binomial_rows, theory.hoeffding_rows, theory.vc_rows)
        if precision
        else (theory.binomial_precision, theory.hoeffding_bound, theory.vc_bound)
    )
    answers = {
        "exact": exact(given, error_rate, delta / hypotheses),
        "hoeffding": hoeffding(given, delta, hypotheses),
    }
    if vc_dimension is not None:
        answers |= {
            "vc": vc(given, vc_dimension, delta),
            "working_rule_rows": theory.working_rule_rows(vc_dimension),
        }
    if as_json:
        print(json.dumps({"rows" if precision else "precision": answers}, indent=2))
        return
    models = "one model" if hypotheses == 1 else f"each of {hypotheses:,} models"
    claim = f"the error rate of {models}, with {confidence * 100:g}% confidence"
    print(
        f"To know {claim}, to within {percent(precision)}:"
        if precision
        else f"{rows:,} rows give {claim}, to within:"
    )
    _print_answers(answers, bool(precision), error_rate, vc_dimension)


def _print_answers(
    answers: dict[str, float], in_rows: bool, error_rate: float, vc_dimension: int | None
) -> None:
    from eout.study.options import DEFAULT_TEST_SIZE

    explanations = {
        "exact": f"by the exact binomial interval, if the error rate is near {error_rate * 100:g}%",
        "hoeffding": "by Hoeffding's bound, whatever the error rate",
        "vc": f"by the VC bound, if a model of VC dimension {vc_dimension} is also trained on them",
        "working_rule_rows": "usually do for training such a model: the working rule of ten per degree of freedom",
    }
    for name, answer in answers.items():
        shown = f"{answer:,} rows" if in_rows or name == "working_rule_rows" else percent(min(answer, 1.0))
        print(f"  {shown:>16}  {explanations[name]}")
    if in_rows:
        table_rows = math.ceil(answers["exact"] / DEFAULT_TEST_SIZE)
        print(
            f"`eout fit` seals {DEFAULT_TEST_SIZE:.0%} of a table, so the table needs about {table_rows:,} rows."
        )
