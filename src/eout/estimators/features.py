"""The feature transformations of the courses."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.estimators.base import Estimator
from eout.estimators.checks import check_choice, check_integer, check_number, check_weights, context_for
from eout.estimators.inputs import FLOATS, check_features, require_finite
from eout.learners.features.cells import measure_images, normalise
from eout.learners.features.polynomial import count_terms, expand, list_terms
from eout.learners.linear.columns import summarise_columns

MOST_TERMS = 10**6
MOST_DEGREE = 200


class _Transformer(TransformerMixin, Estimator):
    n_features_in_: int

    def _input_names(self, input_features: Any) -> Array:
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class MeanNormalizer(OneToOneFeatureMixin, _Transformer):
    """Subtract each column's mean, and divide by its standard deviation or its range.

    This is the mean normalisation of Ng's Machine Learning course. Missing cells stay missing, and a
    constant column becomes zeros.

    Parameters
    ----------
    scale : "std" or "range"
    ddof : float
        The variance divides by the number of rows less this. Octave's `std` uses 1.

    Attributes
    ----------
    mean_, scale_ : arrays of one number per column

    Examples
    --------
    >>> MeanNormalizer(scale="range").fit_transform([[1.0], [2.0], [6.0]]).ravel()
    array([-0.4, -0.2,  0.6])
    """

    def __init__(self, scale: str = "std", *, ddof: float = 0) -> None:
        self.scale = scale
        self.ddof = ddof

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's mean and scale. A weight counts as so many copies of its row."""
        check_choice("scale", self.scale, ("std", "range"))
        ddof = check_number("ddof", self.ddof, 0)
        X = check_features(self, X, fitting=True, finite=False)
        rows = Rows(X, X[:, 0], check_weights(sample_weight, len(X)))
        columns = summarise_columns(rows, context_for())
        varies = columns.high > columns.low
        if self.scale == "std" and (columns.weight[varies] <= ddof).any():
            raise InputError(f"ddof={self.ddof} needs more than {self.ddof} rows in every column.")
        with np.errstate(all="ignore"):
            deviation = np.sqrt(columns.scatter / (columns.weight - ddof))
            scale = deviation if self.scale == "std" else columns.high - columns.low
        scale = np.where(varies & (scale != 0), scale, 1.0)
        if not np.isfinite(columns.mean + scale).all():
            require_finite(self, X, allow_nan=True)
            raise InputError("The values are too large for their spread to be computed.")
        self.mean_, self.scale_ = columns.mean, scale
        return self

    def transform(self, X: Any) -> Array:
        X = check_features(self, X, finite=False)
        out, has_infinity = normalise(X, self.mean_, self.scale_, context_for())
        if has_infinity:
            require_finite(self, X, allow_nan=True)
        return out

    def inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self, "mean_")
        X = check_array(X, dtype=FLOATS, ensure_all_finite="allow-nan")
        if X.shape[1] != self.n_features_in_:
            raise InputError(f"X has {X.shape[1]} columns, but {self.n_features_in_} were normalised.")
        return (X * self.scale_ + self.mean_).astype(X.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class PolynomialBasis(_Transformer):
    """Expand the columns into polynomial terms, lowest degree first, and then roots.

    Source: Abu-Mostafa, Magdon-Ismail and Lin, Learning From Data, sections 3.4 and 4.2.

    Parameters
    ----------
    degree : int
        The highest total degree of a term.
    kind : "power" or "legendre"
        Legendre polynomials are orthogonal on [-1, 1], so bring the columns into that range first.
    cross_terms : bool
        Whether terms may combine columns.
    roots : sequence of int
        For example (2, 3) adds each column's square and cube root. A root keeps the sign of its cell.
    include_bias : bool
        Whether to begin with a column of ones.

    Attributes
    ----------
    n_output_features_ : int

    Examples
    --------
    >>> basis = PolynomialBasis(2, roots=[2]).fit([[4.0, 9.0]])
    >>> basis.get_feature_names_out().tolist()
    ['x0', 'x1', 'x0^2', 'x0 x1', 'x1^2', 'x0^(1/2)', 'x1^(1/2)']
    >>> basis.transform([[4.0, 9.0]])
    array([[ 4.,  9., 16., 36., 81.,  2.,  3.]])
    """

    def __init__(
        self,
        degree: int = 2,
        *,
        kind: str = "power",
        cross_terms: bool = True,
        roots: Sequence[int] = (),
        include_bias: bool = False,
    ) -> None:
        self.degree = degree
        self.kind = kind
        self.cross_terms = cross_terms
        self.roots = roots
        self.include_bias = include_bias

    def fit(self, X: Any, y: Any = None) -> Self:
        degree = check_integer("degree", self.degree, 1, MOST_DEGREE)
        check_choice("kind", self.kind, ("power", "legendre"))
        self._roots = [check_integer("Each of roots", root, 2) for root in np.ravel(self.roots).tolist()]
        d = check_features(self, X, fitting=True).shape[1]
        if (count := count_terms(d, degree, self.cross_terms)) > MOST_TERMS:
            raise InputError(
                f"Degree {degree} in {d:,} columns makes more than {MOST_TERMS:,} terms. "
                "Lower the degree or set cross_terms=False."
            )
        self._terms = degree, bool(self.cross_terms)
        self.n_output_features_ = bool(self.include_bias) + count + d * len(self._roots)
        return self

    def transform(self, X: Any) -> Array:
        X, context, first = check_features(self, X, finite=False), context_for(), int(bool(self.include_bias))
        shape = len(X), self.n_output_features_
        context.require_memory(shape[0] * shape[1] * X.itemsize, "The polynomial terms", "Lower the degree.")
        out = np.empty(shape, X.dtype)
        if not expand(X, *self._terms, self.kind == "legendre", out, first, context):
            require_finite(self, X)
            raise InputError(f"Terms of degree {self.degree} overflow. Scale the columns first.")
        out[:, :first] = 1.0
        for i, root in enumerate(self._roots):
            start = shape[1] - (len(self._roots) - i) * X.shape[1]
            out[:, start : start + X.shape[1]] = np.copysign(np.abs(X) ** (1 / root), X)
        return out

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        names = self._input_names(input_features)

        def factor(column: int, power: int) -> str:
            if power == 1:
                return str(names[column])
            return f"L{power}({names[column]})" if self.kind == "legendre" else f"{names[column]}^{power}"

        terms = list_terms(len(names), *self._terms)
        products = [" ".join(factor(*pair) for pair in term) for term in terms]
        roots = [f"{name}^(1/{root})" for root in self._roots for name in names]
        return np.array(["1"] * bool(self.include_bias) + products + roots, dtype=object)


class IntensitySymmetry(_Transformer):
    """Reduce each image, given as a row of grey values, to its intensity and its symmetry.

    These are the digit features of Caltech's Learning From Data. With the image I in [-1, 1], intensity is
    (mean(I) + 1) / 2, and symmetry is -4 times the mean of |I - I mirrored| + |I - I upside down|.

    Parameters
    ----------
    image_shape : (height, width) or None
        None takes the squarest shape that the number of columns allows.
    value_range : (float, float)
        The grey values of blank paper and of full ink.

    Attributes
    ----------
    image_shape_ : (height, width)

    Examples
    --------
    >>> IntensitySymmetry().fit_transform([[1.0, -1.0, 1.0, -1.0]])
    array([[ 0.5, -8. ]])
    """

    def __init__(
        self, image_shape: tuple[int, int] | None = None, *, value_range: tuple[float, float] = (-1.0, 1.0)
    ) -> None:
        self.image_shape = image_shape
        self.value_range = value_range

    def fit(self, X: Any, y: Any = None) -> Self:
        d = check_features(self, X, fitting=True).shape[1]
        ends = [
            check_number("Each end of value_range", end, -1e300, 1e300) for end in np.ravel(self.value_range)
        ]
        if len(ends) != 2 or ends[0] == ends[1]:
            raise InputError(f"value_range must be two different numbers, got {self.value_range!r}.")
        width = max(side for side in range(1, int(d**0.5) + 1) if d % side == 0)
        shape = (d // width, width) if self.image_shape is None else np.ravel(self.image_shape)
        sides = tuple(check_integer("Each side of image_shape", side, 1) for side in shape)
        if len(sides) != 2 or sides[0] * sides[1] != d:
            raise InputError(f"An image of shape {self.image_shape!r} does not have {d} pixels.")
        self.image_shape_ = sides
        return self

    def transform(self, X: Any) -> Array:
        X = check_features(self, X, finite=False)
        means = measure_images(X, self.image_shape_[0], context_for())
        if not np.isfinite(means).all():
            require_finite(self, X)
        paper, ink = self.value_range
        return ((means - [paper, 0]) * [1 / (ink - paper), -8 / abs(ink - paper)]).astype(X.dtype)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._input_names(input_features)
        return np.array(["intensity", "symmetry"], dtype=object)
