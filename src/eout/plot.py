"""Figures for notebooks and papers. Each function draws on the axes `ax`, or on new ones, and returns them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import narwhals as nw
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import listed, printable
from eout.model.model import Model
from eout.report.sentences import Json, loss_name

__all__ = ["decision_boundary", "ladder", "learning_curve"]

MARKERS = "os^Dv"
MOST_LEGEND_CLASSES = 30
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
MOST_RESOLUTION = 2000
CURVE_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)


def ladder(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each model's training and validation loss, from simple to complex, and mark the choice.

    `result` is a `Result`, its dict or its `Model`. A bar reaches one standard error of the gap to the best
    model. A hollow point is a model that left the race early, and was scored on fewer rows.
    """
    study, ax = _study_of(result), _axes(ax)
    lines = [line for line in study["ladder"] if line["loss"] is not None]
    names, places = [line["name"] for line in lines], np.arange(len(lines))
    loss, error, training = (
        np.array([line.get(key) for line in lines], dtype=float)
        for key in ("loss", "standard_error", "training_loss")
    )
    finished = np.array([line["status"] == "finished" for line in lines], dtype=bool)
    for shown, face, label in ((finished, "C0", "validation"), (~finished, "white", "left the race early")):
        if shown.any():
            ax.errorbar(loss[shown], places[shown], xerr=error[shown], fmt="o", c="C0", mfc=face, label=label)
    if np.isfinite(training).any():
        ax.plot(training, places, "x", color="C1", label="training")
    if (chosen := study["chosen"]["name"]) in names:
        place = names.index(chosen)
        ax.axhspan(place - 0.45, place + 0.45, color="C2", alpha=0.15, linewidth=0, label="chosen")
    ax.set_yticks(places, map(printable, names), **_as_typed(names))
    ax.set(xlabel=f"{loss_name(study['ladder_metric'])} (lower is better)", ylim=(len(lines) - 0.4, -0.6))
    _write(ax.set_title, f"Predicting {study['target']}")
    ax.legend()
    return ax


def learning_curve(source: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the error against the number of training rows.

    Give a `Result`, its dict or its `Model` for the study's own curve. Or give an estimator with `X` and `y`:
    copies of it are fitted to growing parts of five shuffled folds, and scored by error rate or RMSE.
    """
    if hasattr(source, "fit"):
        title, (metric, points) = type(source).__name__, _measure_curve(source, X, y)
    else:
        study = _study_of(source)
        if (curve := study["learning_curve"]) is None:
            raise InputError("This study has no learning curve: it had too few rows, no pattern or no time.")
        title, metric = f"Predicting {study['target']}: {curve['model']}", curve["metric"]
        points = curve["points"]
    ax, rows = _axes(ax), [point["rows"] for point in points]
    for key, style, label in (("loss", "C0o-", "validation"), ("training_loss", "C1x--", "training")):
        losses = np.array([point.get(key) for point in points], dtype=float)
        if np.isfinite(losses).any():
            ax.plot(rows, losses, style, label=label)
    ax.set(xlabel="training rows", ylabel=loss_name(metric))
    _write(ax.set_title, title)
    ax.legend()
    return ax


def decision_boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    ax: Axes | None = None,
    sizes: Any = 22,
    legend: bool = True,
    resolution: int = 250,
) -> Axes:
    """Colour the plane of two inputs by what a fitted model predicts, and draw the rows on it.

    Parameters
    ----------
    model : fitted estimator, pipeline, `Model` or `Result`
        Classes and clusters become regions, and a predicted number becomes shades.
    X : array, data frame or dict of two numeric columns
        For a `Model`, any table that it can predict from.
    y : array, optional
        Colours the rows. Without it, they take the colour of their prediction.
    sizes : float or array
        The area of each row's marker, in points squared.
    legend : bool
        Whether to name the colours.
    resolution : int
        The predictions along each side.
    """
    if not (isinstance(resolution, int | np.integer) and 2 <= resolution <= MOST_RESOLUTION):
        raise InputError(
            f"resolution must be a whole number from 2 to {MOST_RESOLUTION}, got {resolution!r}."
        )
    if isinstance(getattr(model, "model", None), Model):
        model = model.model
    names, points, like_x = _two_inputs(model, X)
    drawn: Any = np.isfinite(points).all(axis=1)
    if not drawn.any():
        raise InputError("X has no row with a number in both inputs.")
    if y is not None and np.size(y) != len(points):
        raise InputError(f"y needs one value for each of the {len(points):,} rows, and has {np.size(y):,}.")
    points, sizes = points[drawn], np.broadcast_to(sizes, len(drawn))[drawn]
    y = np.ravel(model.predict(like_x(points))) if y is None else np.ravel(y)[drawn]
    across, up = (_span(column, resolution) for column in points.T)
    grid = like_x(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
    predicted = np.asarray(model.predict(grid))
    if predicted.size != resolution**2:
        raise InputError("A decision boundary needs a model with one output.")
    predicted, ax = predicted.reshape(resolution, resolution), _axes(ax)
    if predicted.dtype.kind == "f" and not hasattr(model, "classes_"):
        shades = ax.contourf(across, up, predicted, levels=14, alpha=0.75)
        rows = ax.scatter(points[:, 0], points[:, 1], sizes, y, edgecolors="white", linewidths=0.5)
        rows.set_norm(shades.norm)
        if legend:
            ax.figure.colorbar(shades, ax=ax, label="prediction")
    else:
        classes = list(dict.fromkeys([*getattr(model, "classes_", np.unique(predicted)), *y.tolist()]))
        _draw_regions(ax, across, up, _class_fields(model, grid, predicted, classes))
        _draw_rows(ax, points, y, sizes, classes, legend)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    _write(ax.set_xlabel, names[0])
    _write(ax.set_ylabel, names[1])
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _study_of(result: Any) -> Json:
    model = getattr(result, "model", result)
    study = model.result if isinstance(model, Model) else result
    if not (isinstance(study, Mapping) and "ladder" in study):
        raise InputError(
            f"Give what eout.learn returned, its dict or its model, not a {type(result).__name__}."
        )
    return study


def _measure_curve(estimator: Any, X: Any, y: Any) -> tuple[str, list[Json]]:
    from sklearn import base, model_selection

    if X is None or y is None:
        raise InputError("The learning curve of an estimator needs X and y.")
    classifies = base.is_classifier(estimator)
    folds = model_selection.StratifiedKFold if classifies else model_selection.KFold
    rows, *scores = model_selection.learning_curve(
        estimator,
        X,
        y,
        train_sizes=CURVE_SHARES,
        cv=folds(5, shuffle=True, random_state=0),
        scoring="accuracy" if classifies else "neg_root_mean_squared_error",
        shuffle=True,
        random_state=0,
    )
    training, validation = ((1 if classifies else 0) - score.mean(axis=1) for score in scores)
    points = zip(rows, validation, training, strict=True)
    metric = "error_rate" if classifies else "rmse"
    return metric, [{"rows": size, "loss": loss, "training_loss": own} for size, loss, own in points]


def _two_inputs(model: Any, X: Any) -> tuple[list[str], Array, Any]:
    """Return the inputs' names, the rows, and a function that gives other rows the form that X has."""
    if isinstance(model, Model):
        names = [column.name for column in model.schema.columns]
        if [column.kind for column in model.schema.columns] != ["number", "number"]:
            uses = listed([f"{column.name!r} ({column.kind})" for column in model.schema.columns])
            raise InputError(
                f"A decision boundary needs two numeric inputs. This model uses {uses or 'none'}."
            )

        def named(rows: Array) -> dict[str, Array]:
            return dict(zip(names, rows.T, strict=True))

        table = model.read(named(X) if isinstance(X, np.ndarray) and X.shape[1:] == (2,) else X)
        return names, model.parse(table)[0].numbers, named
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame)
    columns = frame.columns if is_frame else list(X) if isinstance(X, Mapping) else ["x1", "x2"]
    try:
        cells = frame.to_numpy() if is_frame else np.transpose([*X.values()]) if isinstance(X, Mapping) else X
        points = np.asarray(cells, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A decision boundary needs two numeric inputs: {error}.") from error
    if points.shape[1:] != (2,):
        raise InputError(f"A decision boundary needs rows of two inputs, and X has the shape {points.shape}.")

    def like_x(rows: Array) -> Any:
        if not is_frame:
            return rows
        return nw.from_dict(dict(zip(columns, rows.T, strict=True)), backend=frame.implementation).to_native()

    return [str(name) for name in columns], points, like_x


def _span(values: Array, count: int) -> Array:
    margin = 0.06 * (np.ptp(values) or abs(values[0]) or 1.0)
    return np.linspace(values.min() - margin, values.max() + margin, count)


def _class_fields(model: Any, grid: Any, predicted: Array, classes: Sequence[Any]) -> list[Array]:
    """Return for each class a field that is positive where the class is predicted."""
    if len(classes) == 2 and hasattr(model, "decision_function"):
        # A score that agrees with the predictions places the border between the points of the grid.
        score = np.ravel(model.decision_function(grid))
        signs = np.where(predicted.ravel() == classes[1], 1, -1)
        if np.isfinite(score).all() and np.array_equal(np.sign(score), signs):
            return [sign * score.reshape(predicted.shape) for sign in (-1, 1)]
    return [(predicted == label) - 0.5 for label in classes]


def _colours(count: int) -> list[Any]:
    if count <= len(matplotlib.rcParams["axes.prop_cycle"]):
        return [f"C{place}" for place in range(count)]
    return list(matplotlib.colormaps["turbo"](np.linspace(0, 1, count)))


def _draw_regions(ax: Axes, across: Array, up: Array, fields: list[Array]) -> None:
    for field, colour in zip(fields, _colours(len(fields)), strict=True):
        if field.max() > 0:
            ax.contourf(across, up, field, levels=[0, np.inf], colors=[colour], alpha=0.16)
        if field.max() > 0 > field.min():
            ax.contour(across, up, field, levels=[0], colors="0.25", linewidths=0.9)


def _draw_rows(ax: Axes, points: Array, y: Array, sizes: Array, classes: Sequence[Any], legend: bool) -> None:
    handles = []
    for place, (label, colour) in enumerate(zip(classes, _colours(len(classes)), strict=True)):
        rows, marker = y == label, MARKERS[place % len(MARKERS)]
        style: dict[str, Any] = {"color": colour, "marker": marker, "edgecolors": "white", "linewidths": 0.4}
        handles.append(ax.scatter(points[rows, 0], points[rows, 1], sizes[rows], zorder=3, **style))
    if legend and len(classes) <= MOST_LEGEND_CLASSES:
        where = BESIDE if len(classes) > len(MARKERS) else {}
        # The labels are set afterwards, since a legend hides those that begin with an underscore.
        key = ax.legend(handles, ["class"] * len(handles), ncols=1 + (len(classes) - 1) // 15, **where)
        for text, label in zip(key.get_texts(), map(str, classes), strict=True):
            text.set(text=printable(label), **_as_typed([label]))


def _write(setter: Any, text: str) -> None:
    setter(printable(text), **_as_typed([text]))


def _as_typed(texts: Iterable[str]) -> dict[str, Any]:
    """Return text properties under which $ is no formula, and installed fonts fill in missing characters."""
    families = list(matplotlib.rcParams["font.family"])
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = {ord(letter) for letter in printable("".join(texts)) if not usual.get_char_index(ord(letter))}
    for font in sorted(font_manager.fontManager.ttflist, key=_plainest_first):
        if not missing:
            break
        # Matplotlib's font of last resort claims every character, and draws a box for it.
        if not font.name.startswith("Last Resort") and (
            found := _characters_in(font.fname, frozenset(missing))
        ):
            families.append(font.name)
            missing -= found
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _plainest_first(font: font_manager.FontEntry) -> tuple[bool, bool, bool, str]:
    return font.style != "normal", font.weight not in (400, "normal"), "Sans" not in font.name, font.name


@functools.lru_cache(maxsize=4096)
def _characters_in(path: str, wanted: frozenset[int]) -> frozenset[int]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # Matplotlib's list may hold fonts that were since removed.
        return frozenset()
    return frozenset(filter(font.get_char_index, wanted))
