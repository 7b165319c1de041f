"""A model printed whole, as an equation, tables of points or a tree. The page and the terminal show the same cells."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eout.core.text import amount, counted, listed, printable
from eout.model.inputs import DAY
from eout.report import sentences
from eout.report.layout import wrap
from eout.report.sentences import Json

DIGITS = 6
LONGEST_LABEL = 50  # A longer one gets a line to itself.
PART_NAMES = {"weekday": "weekday (0 is Monday)"}


class NumberTable(NamedTuple):
    """A table whose first column is text and whose others are numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]  # For each row.
    is_wide: bool = False


class Sheet(NamedTuple):
    noun: str
    rules: list[str]  # How to work out a prediction.
    grids: list[NumberTable]
    depths: list[int] | None = None  # Of each row of a tree.


def sheet_of(result: Json) -> Sheet | None:
    if fitted := result.get("coefficients"):
        return Sheet(
            "an equation",
            [*_equation_rules(fitted), *_link_rules(fitted, result)],
            [_equation(fitted, result)],
        )
    if fitted := result.get("points"):
        start = NumberTable(
            "Start from",
            _outputs(fitted, result, "points"),
            [["every row", *map(_exact, fitted["intercept"])]],
            [""],
            len(fitted["intercept"]) > 3,
        )
        grids = [grid for table in fitted["tables"] for grid in _grids(table, fitted, result)]
        return Sheet(
            "a table of points", [*_points_rules(fitted), *_link_rules(fitted, result)], [start, *grids]
        )
    if fitted := result.get("tree"):
        rule = "From the top, follow whichever line of each pair fits the row, until a line gives the prediction."
        depths = [branch["depth"] for branch in fitted["branches"]]
        return Sheet("a tree", [rule, *_last_rules(fitted, result)], [_tree(fitted, result)], depths)
    return None


def model_lines(result: Json) -> list[str]:
    """Return the whole model as plain text."""
    if not (sheet := sheet_of(result)):
        return []
    lines = [f"The whole model, as {sheet.noun}", *wrap(sheet.rules, "  ", "  ")]
    for grid in sheet.grids:
        indents = ["", *("|  " * depth for depth in sheet.depths or [0] * len(grid.rows))]
        rows = [[grid.title, *grid.header[1:]], *grid.rows]
        rows = [
            [indent + printable(row[0]), *map(printable, row[1:])]
            for indent, row in zip(indents, rows, strict=True)
        ]
        if not sheet.depths:
            rows[1:] = [["  " + first, *cells] for first, *cells in rows[1:]]
        longest = LONGEST_LABEL + 3 * max(sheet.depths or [0])
        first_width = max((len(row[0]) for row in rows if len(row[0]) <= longest), default=0)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)][1:]
        lines.append("")
        for (first, *cells), note in zip(rows, ["", *grid.notes], strict=True):
            if len(first) > first_width and any(cells):
                lines.append(f"  {first}")
                first = ""
            numbers = "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths, strict=True))
            lines.append(f"  {first:{first_width}}{numbers}  {printable(note)}".rstrip())
    return lines


def summary_sentences(result: Json, where: str) -> list[str]:
    """Say what the model was held to, `where` it is printed, and what readability costs."""
    sheet = sheet_of(result)
    pointer = [f"The model is {sheet.noun}, printed whole {where}."] if sheet else []
    used = [column["name"] for column in result["columns"] if column["used"]]
    if used and (result.get("restrictions") or {}).get("unused"):
        pointer.append(f"New rows need only {counted(len(used), 'column')}: {listed(used, 12)}.")
    return [*direction_sentences(result), *pointer, *_cost_sentences(result)]


def direction_sentences(result: Json) -> list[str]:
    asked, said = result.get("restrictions") or {}, []
    outcome = _probability(result) if result["classes"] else "the prediction"
    for option, verb in ("increasing", "lowers"), ("decreasing", "raises"):
        if names := asked.get(option):
            each = " or ".join(map(repr, names))
            said.append(f"With the other columns unchanged, a larger {each} never {verb} {outcome}.")
    return said


def _cost_sentences(result: Json) -> list[str]:
    if not (found := result.get("readability")):
        return []
    name, is_chosen = sentences.loss_name(found["metric"]), result["restrictions"]["readable"]
    kind = "a table of points" if found["readable"] == "points" else "an equation"
    subject = "this model" if is_chosen else f"{kind} (use --prefer readable)"
    other = "the best of boosted trees and a line" if is_chosen else "the chosen one"
    source = f"{found['rows']:,} validation rows"
    if found["cost"] is None:
        own, others = map(amount, found["losses"])
        return [
            f"What readability costs: on {source}, {subject} has a {name} of {own}, and {other} {others}."
        ]
    side = 1 if found["cost"] >= 0 else -1
    digits = int(max(found["high"], -found["low"]) < 0.05)
    cost, low, high = (round(100 * side * found[key], digits) + 0.0 for key in ("cost", "low", "high"))
    low, high = sorted((low, high))
    return [
        f"What readability costs: {subject} is {cost:,g}% {'worse' if side > 0 else 'better'} ({low:,g} to {high:,g}) "
        f"than {other}, by {name} on {source}."
    ]


def _probability(result: Json) -> str:
    return f"the probability that {result['target']!r} is {result['positive']!r}"


def _exact(value: float, digits: int = DIGITS) -> str:
    return f"{value + 0.0:.{digits}g}"


def _outputs(fitted: Json, result: Json, otherwise: str) -> list[str]:
    return ["", *(map(str, result["classes"]) if len(fitted["intercept"]) > 1 else [otherwise])]


def _link_rules(fitted: Json, result: Json) -> list[str]:
    target = repr(result["target"])
    if fitted["scale"] == "target":
        rule = f"The sum is the predicted {target}."
    elif fitted["scale"] == "log":
        less = f" - {_exact(fitted['log_offset'])}" if fitted["log_offset"] else ""
        rule = f"The predicted {target} is exp(sum){less}, so 0.01 more is a rise of about 1%."
        if fitted.get("highest_sum") is not None:
            rule += f" The sum is capped at {_exact(fitted['highest_sum'])}."
    elif len(fitted["intercept"]) == 1:
        rule = f"1 / (1 + exp(-sum)) is {_probability(result)}, so 0.7 more doubles the odds."
    else:
        rule = "Each class has its own sum, and its probability is exp(its sum) over the total of those of all classes."
    if least := fitted.get("least_probability"):
        rule += f" The model then keeps each probability {least:.1g} away from 0."
    return [rule, *_last_rules(fitted, result)]


def _last_rules(fitted: Json, result: Json) -> list[str]:
    rules, exposure = [], result["settings"].get("exposure")
    if (
        fitted.get("lowest") is not None
        and "branches" not in fitted
        and (fitted["scale"] == "target" or fitted["log_offset"])
    ):
        rules.append(f"A prediction below {_exact(fitted['lowest'])} is raised to that.")
    if exposure:
        rules.append(f"That is a rate: multiply it by {exposure!r}.")
    if (slowed := fitted.get("slowed")) and "branches" not in fitted:
        span, unit = (slowed["span"] / DAY, " days") if slowed["type"] == "date" else (slowed["span"], "")
        rules.append(
            f"Any trend in {slowed['column']!r} slows to a stop: d{unit} after {_value(slowed['after'], slowed)} "
            f"counts as d / (1 + d / {_exact(span)}){unit} after it."
        )
    if n_rare := fitted.get("rare_labels"):
        rules.append(
            f"Not printed, since under 10 rows have them: {counted(n_rare, 'label')} with weights of their own."
        )
    return rules


def _equation_rules(fitted: Json) -> list[str]:
    rules = [
        "Start from the intercept. Add each number times its weight, and the weight of every other line that is true."
    ]
    errors = [term.get("standard_error") for term in fitted["terms"]]
    if any(error is not None for error in errors):
        rules.append(
            "A weight is probably within two standard errors of what endless such rows would give."
            + (
                " None is given where the rows do not settle a weight, or the penalty moved it."
                if None in errors
                else ""
            )
        )
    elif "no_errors" in fitted and errors:
        why = fitted["no_errors"] or "the penalty moved the weights, or the rows do not settle them"
        rules.append(f"There are no standard errors, because {why}.")
    return rules


def _digits_that_cancel(term: Json) -> int:
    """A number that lies far from 0 adds a large amount, most of which the intercept takes back."""
    if "mean" not in term:
        return 0
    return min(10, int(math.log10(max(1.0, abs(term["mean"]) / term["deviation"]))))


def _equation(fitted: Json, result: Json) -> NumberTable:
    exact = partial(_exact, digits=DIGITS + max(map(_digits_that_cancel, fitted["terms"]), default=0))
    rows, notes = [["(intercept)", *map(exact, fitted["intercept"]), ""]], [""]
    for term in fitted["terms"]:
        error = term.get("standard_error")
        words = f"{term['column']}{',' if term['term'].startswith('per ') else ''} {term['term']}"
        rows.append([words, *map(exact, term["weights"]), "-" if error is None else f"{error:.2g}"])
        facts = [f"{exact(term['mean'])} if missing"] if "mean" in term else []
        facts += ["held within {} to {}".format(*map(exact, term["bounds"]))] if term.get("bounds") else []
        notes.append("; ".join(facts))
    header = [*_outputs(fitted, result, "weight"), "standard error"]
    end = None if any(term.get("standard_error") is not None for term in fitted["terms"]) else -1
    return NumberTable("term", header[:end], [row[:end] for row in rows], notes, True)


def _points_rules(fitted: Json) -> list[str]:
    rule = (
        "Add up the points from every table. A number between two that are listed gets its share of the way "
        "between their points, and one beyond the ends gets those of the nearest end. Whatever else is not "
        "listed gets 0."
    )
    if any(len(table["sides"]) == 2 for table in fitted["tables"]):
        rule += " A table of two columns is read in that way down, and then across."
    sides = [side for table in fitted["tables"] for side in table["sides"] if "operands" in side]
    if not sides:
        return [rule]
    bounds = {name: ends for side in sides for name, ends in side["operands"].items() if ends}
    held = "; ".join(f"{name} within {low:.12g} to {high:.12g}" for name, (low, high) in bounds.items())
    derived = f"A heading such as {sides[0]['column']} is missing if either number is, or if it divides by 0."
    return [rule, derived + (f" In such headings, first hold {held}." if held else "")]


def _name(side: Json) -> str:
    if side["type"] == "text" or not side["part"]:
        return str(side["column"])
    return f"{side['column']}: {PART_NAMES.get(side['part'], side['part'])}"


def _value(value: float, side: Json) -> str:
    if side["type"] == "date" and abs(value) < 1e15:
        return str(np.datetime64(round(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value + 0.0:.12g}"


def _label(label: Any, side: Json) -> str:
    if side["type"] == "text":
        return f"{'has' if label else 'lacks'} {side['part']!r}"
    return (
        "(missing)" if label is None else repr(label) if "," in label or label.startswith("(") else str(label)
    )


def _entries(side: Json) -> list[str]:
    if "points" in side:
        return ["(missing)", *(_value(point, side) for point in side["points"])]
    return ["(any other)", *(", ".join(_label(label, side) for label in group) for group in side["groups"])]


def _grids(table: Json, fitted: Json, result: Json) -> Iterator[NumberTable]:
    sides, values = table["sides"], np.array(table["values"])
    entries, title = list(map(_entries, sides)), " by ".join(map(_name, sides))
    for axis, names in enumerate(entries):  # The first entry goes last, or is left out if it is 0.
        order = [k for k in range(1, len(names)) if names[k]] + [0] * bool(values.take(0, axis).any())
        values, entries[axis] = values.take(order, axis), [names[k] for k in order]
    cells = _aligned(values)
    notes = [
        "and on at the same slope"
        if sides[0].get("runs_on") and k in (0, len(sides[0]["points"]) - 1)
        else ""
        for k in range(len(cells))
    ]
    header = _outputs(fitted, result, "points")
    if len(sides) == 1:
        yield NumberTable(title, header, _rows(entries[0], cells), notes, len(header) > 4)
        return
    for output, label in enumerate(header[1:]):
        own = f"{_name(sides[0])} (down) by {_name(sides[1])} (across)" + (
            f", for {label}" if len(header) > 2 else ""
        )
        yield NumberTable(own, ["", *entries[1]], _rows(entries[0], cells[:, :, output]), notes, True)


def _rows(names: Sequence[str], cells: np.ndarray) -> list[list[str]]:
    return [[name, *row] for name, row in zip(names, cells.tolist(), strict=True)]


def _aligned(values: np.ndarray) -> np.ndarray:
    """Write the numbers with the fewest decimals that lose nothing, up to five digits of the largest."""
    largest = float(np.abs(values).max(initial=0))
    if not 1e-6 < largest < 1e12:
        return np.vectorize(_exact, otypes=[str])(values)
    most = max(0, DIGITS - 2 - math.floor(math.log10(largest)))
    decimals = next((n for n in range(most) if np.allclose(values.round(n), values, 0, 1e-9 * largest)), most)
    return np.char.mod(f"%.{decimals}f", values.round(decimals) + 0.0)


def _tree(fitted: Json, result: Json) -> NumberTable:
    classes = result["classes"] or []
    shown = [classes.index(result["positive"])] if len(classes) == 2 else range(len(classes) or 1)
    header = [
        f"probability of {classes[k]}" if len(classes) == 2 else str(classes[k]) if classes else "prediction"
        for k in shown
    ]
    rows = []
    for branch in fitted["branches"]:
        values = branch["prediction"]
        cells = (
            "" if values is None else f"{values[k]:.4f}" if classes else _exact(values[k]) for k in shown
        )
        rows.append([_test(branch["test"]), *cells])
    return NumberTable("if", ["", *header], rows, [""] * len(rows), True)


def _test(test: Json | None) -> str:
    if test is None:
        return "every row"
    name = _name(test)
    if test["type"] == "text":
        return f"{name} {_label(test['labels'][0], test)}"
    if "labels" in test:
        if test["otherwise"]:
            return f"{name} is anything else"
        return f"{name} is {' or '.join(_label(label, test) for label in test['labels'])}"
    sign, cut = ("<=", test["at_most"]) if "at_most" in test else (">", test["above"])
    if cut is None:
        return f"{name} is {'missing' if test['otherwise'] else 'not missing'}"
    return f"{name} {sign} {_value(cut, test)}" + (" or missing" if test["otherwise"] else "")
