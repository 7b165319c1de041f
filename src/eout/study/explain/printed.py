"""A model of one member as plain data from which a person can work out its predictions."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.additive.axes import LEVELS, Axis
from eout.learners.additive.predictor import AdditivePredictor
from eout.learners.linear.predictor import LinearPredictor
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT, SET_WORDS
from eout.learners.trees.predict.predictor import TreePredictor
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.damping import Damped
from eout.model.encoder import Encoder, Indicators, Lookup, MissingFlags, Scaled, Words
from eout.model.generated import Arithmetic
from eout.model.inputs import DAY, Schema, Source
from eout.model.member import Member
from eout.model.model import Model
from eout.study.data.prepare import Training
from eout.study.evaluation.assess import Json
from eout.study.explain.coefficients import MOST_CELLS, coefficients, why_no_errors
from eout.study.families.candidate import Candidate
from eout.study.families.screened import Screened
from eout.study.features.summary import count_levels, shared
from eout.study.selection.choose import Choice

FAR = 1000.0  # Deviations. A bound further out is there only against overflow.


class Feature(NamedTuple):
    """One feature of `step_encoder`: a number, or a category or a word whose codes stand for `labels`."""

    side: Json
    center: float = 0.0
    scale: float = 1.0
    labels: Mapping[int, Any] | None = None  # None stands for a missing label.

    def in_units(self, point: float) -> float:
        value = float(str(np.float32(point))) / self.scale + self.center
        return float(f"{round(value) if self.scale == 1 / DAY else value:.15g}")


def printed(model: Model, choice: Choice, training: Training, rows_depend: bool, context: Context) -> Json:
    """Return `coefficients`, `points` and `tree`, of which at most one is not None.

    `rows_depend` says that the study found groups or a time order that its folds did not heed.
    """
    found: Json = dict.fromkeys(("coefficients", "points", "tree"))
    family, schema, member = choice.entry.family, model.schema, model.ensemble.members[0]
    if training.layout or len(member.parts) > 1 or len(model.ensemble.members) > 1:
        return found
    # The single score of two classes is the log odds of the second.
    sign = -1 if len(model.target.classes) == 2 and training.objective.positive == 0 else 1
    body: Json | None
    if family in ("linear", "equation"):
        why = why_no_errors(training.problem, member.parts[0].encoder.width)
        why = "the rows seem not to be independent; see the findings" if rows_depend else why
        why = (
            "the terms were picked by how well they fit these rows"
            if _selects(choice.entry.lead.candidate)
            else why
        )
        body = coefficients(member, schema, sign, None if why else training.problem, context)
        key, body = "coefficients", body and body | {"no_errors": why}
    elif family == "points":
        key, body = "points", _points(member, schema, sign)
    elif family == "additive":
        key, body = "points", _curves(member, schema, sign, _common_labels(training, context))
    elif family == "small_tree":
        key, body = "tree", {"branches": list(_branches(model, member))}
    else:
        return found
    return found | {key: body and _with_link(body, model)}


def _selects(candidate: Candidate) -> bool:
    is_held = bool(getattr(candidate, "directions", ()))  # A weight of the wrong sign is dropped.
    return isinstance(candidate, Screened) or is_held or candidate.name.startswith("sparse")


def _with_link(body: Json, model: Model) -> Json:
    """Add how the sum becomes a prediction. Every constant factor goes into the intercept."""
    ensemble, link = model.ensemble, model.ensemble.members[0].link
    is_log = link.name == "log"
    shift = math.log(link.scale * ensemble.weights[0]) if is_log else 0.0
    if "intercept" in body:
        body = body | {"intercept": [value + shift for value in body["intercept"]]}
    slowed = None
    if isinstance(ensemble, Damped):
        slowed = _side(model.schema, model.schema.numbers[ensemble.position]) | {
            "after": ensemble.start,
            "span": ensemble.span,
        }
    return body | {
        "scale": {"log": "log", "logit": "log odds"}.get(link.name, "target"),
        "log_offset": link.offset if is_log else 0.0,
        "highest_sum": link.most + shift if is_log else None,
        "least_probability": link.offset if link.name == "logit" else None,
        "lowest": model.task.lowest,
        "slowed": slowed,
    }


def _side(schema: Schema, source: Source) -> Json:
    kind = next(column.kind for column in schema.columns if column.name == source.column)
    return {
        "column": source.column,
        "part": source.part,
        "type": "number" if kind == "date" and source.part else kind,
    }


def _step_features(encoder: Encoder, schema: Schema) -> list[Feature]:
    numbers, categories, words = cast(tuple[Scaled, Lookup, Words], encoder.terms[:3])
    features = [
        Feature(_side(schema, schema.numbers[j]), center, scale)
        for j, center, scale in zip(numbers.columns, numbers.center, numbers.scale, strict=True)
    ]
    for j, start in zip(categories.columns, categories.starts, strict=True):
        column = schema.categories[j]
        codes = zip(categories.values[start + 1 :], [None, *column.levels], strict=False)
        labels = {int(code): label for code, label in codes if not np.isnan(code)}
        features.append(Feature(_side(schema, Source(column.name)), labels=labels))
    features += [Feature(_side(schema, schema.words[j]), labels={0: False, 1: True}) for j in words.columns]
    for derived in cast(tuple[Arithmetic, ...], encoder.terms[3:]):
        bounds = {column.name: list(column.bounds) for column in schema.columns}
        for name, *pair in zip(derived.names(schema), derived.columns, derived.others, strict=True):
            operands = {column: bounds[column] for column in (schema.numbers[j].column for j in pair)}
            features.append(Feature({"column": name, "part": "", "type": "number", "operands": operands}))
    return features


def _points(member: Member, schema: Schema, sign: int) -> Json:
    """A table's first entry along each side is for a missing number, or for any label that is not listed."""
    [(_, encoder, predictor)] = member.parts
    features, tables = _step_features(encoder, schema), cast(AdditivePredictor, predictor)

    def side(axis: Axis) -> Json:
        feature = features[axis.feature]
        if feature.labels is None:
            return feature.side | {"points": [feature.in_units(point) for point in axis.points]}
        assert axis.kind == LEVELS
        groups = (axis.points[axis.cells == cell].astype(int).tolist() for cell in range(1, axis.size))
        return feature.side | {
            "groups": [[feature.labels[c] for c in codes if c in feature.labels] for codes in groups]
        }

    return {
        "intercept": (sign * tables.intercept).tolist(),
        "tables": [
            {"sides": list(map(side, term.axes)), "values": (sign * term.table + 0.0).tolist()}
            for term in tables.terms
        ],
    }


def _common_labels(training: Training, context: Context) -> dict[str, set[str]]:
    problem = training.problem
    return {
        column.name: {column.levels[k] for k in np.flatnonzero(counts[2:] >= LEAST_SHOWN_ROWS)}
        for column, counts in zip(
            problem.schema.categories, shared(count_levels, problem, context), strict=True
        )
    }


def _curves(member: Member, schema: Schema, sign: int, common: Mapping[str, set[str]]) -> Json | None:
    """Return a linear spline as the same kind of tables: one for each number, category and word."""
    [(_, encoder, predictor)] = member.parts
    line = cast(LinearPredictor, predictor)
    if line.coef.size > MOST_CELLS:
        return None
    ends = np.cumsum([len(term.columns) for term in encoder.terms])[:-1]
    weights = np.split(sign * line.coef.T, ends)
    straight, ramps, gaps, levels, words = cast(
        tuple[Scaled, Scaled, MissingFlags, Indicators, Words], encoder.terms
    )
    slopes = np.vstack(weights[:2])
    numbers = Scaled(*map(np.append, vars(straight).values(), vars(ramps).values()))
    tables, n_rare, zero = [], 0, np.zeros(line.n_outputs)
    for j in np.union1d(numbers.columns, gaps.columns):
        own = numbers.columns == j
        _, low, high, center, scale, fill = (array[own] for array in vars(numbers).values())
        runs_on = (high - center) * scale > FAR
        knots = np.unique([low[~runs_on], high[~runs_on]])
        if runs_on.any():  # One more knot at each end gives the slope that goes on.
            reach = np.append(knots, center[runs_on] + np.array([[-5.0], [5.0]]) / scale[runs_on])
            knots = np.unique([*knots, reach.min() - np.ptp(reach) / 4, reach.max() + np.ptp(reach) / 4])
        knots = knots if len(knots) else np.zeros(1)
        known = ((knots[:, None].clip(low, high) - center) * scale) @ slopes[own]
        missing = fill @ slopes[own] + weights[2][gaps.columns == j].sum(axis=0)
        side = _side(schema, schema.numbers[j]) | {"points": knots.tolist(), "runs_on": bool(runs_on.any())}
        tables.append((side, [missing, *known]))
    for j in np.unique(levels.columns):
        column, own = schema.categories[j], levels.columns == j
        weight_of = dict(zip(levels.levels[own].tolist(), weights[3][own], strict=True))
        shown = [k for k, label in enumerate(column.levels) if label in common.get(column.name, ())]
        n_rare += len(column.levels) - len(shown)
        side = _side(schema, Source(column.name)) | {"groups": [*([column.levels[k]] for k in shown), [None]]}
        tables.append((side, [weight_of.get(k, zero) for k in (-2, *shown, -1)]))
    for j, weight in zip(words.columns, weights[4], strict=True):
        tables.append((_side(schema, schema.words[j]) | {"groups": [[True]]}, [zero, weight]))
    return {
        "intercept": (sign * line.intercept).tolist(),
        "tables": [{"sides": [side], "values": np.array(values).tolist()} for side, values in tables],
        "rare_labels": n_rare,
    }


def _branches(model: Model, member: Member) -> Iterator[Json]:
    """Yield each branch before those below it. Missing numbers and unlisted labels take the one marked `otherwise`."""
    [(_, encoder, predictor)] = member.parts
    tree, features = cast(TreePredictor, predictor), _step_features(encoder, model.schema)
    nodes, sets = tree.trees.nodes, tree.trees.sets

    def prediction(node: Array) -> list[float] | None:
        if node["left"]:
            return None
        scores, own = tree.baseline.copy(), slice(node["start"], node["start"] + node["n_entries"])
        scores[tree.trees.outputs[own]] += tree.trees.values[own]
        return np.ravel(model.task.pool(model.ensemble.weights, [member.link.apply(scores[None])])).tolist()

    def tests(node: Array) -> list[Json]:
        feature = features[node["feature"]]
        if node["rule"] == CATEGORY:
            bits = np.unpackbits(sets[node["start"] :][:SET_WORDS].view(np.uint8), bitorder="little")
            places = {code: code - int(node["threshold"]) + 1 for code in feature.labels or {}}
            goes = {code: bits[place if 0 < place < len(bits) else 0] for code, place in places.items()}
            otherwise = bits[0]
        else:
            goes = {code: code > node["threshold"] for code in feature.labels or {}}
            otherwise = node["rule"] & MISSING_RIGHT
        if feature.labels is None:
            cut = feature.in_units(float(node["threshold"])) if abs(node["threshold"]) < 1e38 else None
            sides: list[Json] = [{"at_most": cut}, {"above": cut}]
        else:
            sides = [
                {"labels": [feature.labels[c] for c in sorted(goes) if goes[c] == right]} for right in (0, 1)
            ]
        return [
            feature.side | side | {"otherwise": bool(otherwise == right)} for right, side in enumerate(sides)
        ]

    def below(node: Array, depth: int, known: frozenset[int]) -> Iterator[Json]:
        pairs = zip(tests(node), nodes[node["left"] :], strict=False) if node["left"] else ()
        for test, child in sorted(pairs, key=lambda pair: "labels" in pair[0] and pair[0]["otherwise"]):
            if "labels" not in test and int(node["feature"]) in known:  # No missing number gets this far.
                test["otherwise"] = False
            yield {"depth": depth, "test": test, "prediction": prediction(child)}
            yield from below(child, depth + 1, known if test["otherwise"] else known | {int(node["feature"])})

    if not nodes[0]["left"]:
        yield {"depth": 0, "test": None, "prediction": prediction(nodes[0])}
    yield from below(nodes[0], 0, frozenset())
