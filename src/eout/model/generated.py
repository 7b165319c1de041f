"""Terms that make new features of several inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import float_bits, scramble
from eout.core.stored import stored_array
from eout.model.inputs import Inputs, Schema

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
LARGEST = 1e30


@dataclass(frozen=True)
class Arithmetic:
    """The sum, difference, product or ratio of two numbers. It is missing if either is, or if a divisor is 0."""

    kind: ClassVar[str] = "arithmetic"
    columns: Array
    others: Array
    operations: Array  # Positions in `OPERATIONS`.
    factors: (
        Array  # The second number is first multiplied by this, so that a sum is not all about the larger.
    )

    def features(self, inputs: Inputs) -> Array:
        values, numbers = np.empty((len(self.columns), len(inputs.numbers))), inputs.numbers.T
        with np.errstate(all="ignore"):
            for code, operation in enumerate(OPERATIONS.values()):
                if (own := self.operations == code).any():
                    a, b = numbers[self.columns[own]], numbers[self.others[own]]
                    b *= self.factors[own, None]
                    if operation is np.divide:
                        b[b == 0] = np.nan
                    values[own] = operation(a, b, out=a)
        return values.clip(-LARGEST, LARGEST, out=values).T

    def names(self, schema: Schema) -> list[str]:
        names, signs = _input_names(schema), list(OPERATIONS)
        return [
            f"{names[a]} {signs[operation]} {'' if factor == 1 else f'{factor:g} * '}{names[b]}"
            for a, b, operation, factor in zip(*vars(self).values(), strict=True)
        ]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        numbers = 0, len(schema.numbers) - 1
        columns = stored_array(arrays, "columns", np.int64, (None,), within=numbers)
        return cls(
            columns,
            stored_array(arrays, "others", np.int64, columns.shape, within=numbers),
            stored_array(arrays, "operations", np.int64, columns.shape, within=(0, len(OPERATIONS) - 1)),
            stored_array(arrays, "factors", np.float64, columns.shape),
        )


@dataclass(frozen=True)
class Crosses:
    """A few statistics for each listed combination of some inputs' values, and zeros for any other."""

    kind: ClassVar[str] = "crosses"
    columns: Array  # crosses x inputs: positions among the numbers followed by the categories; -1 pads.
    sizes: Array  # How many of the keys each cross has.
    keys: Array  # keys x inputs: numbers, or categories' codes, and 0 for padding.
    values: Array  # keys x statistics

    @property
    def width(self) -> int:
        return len(self.columns) * self.values.shape[1]

    def features(self, inputs: Inputs) -> Array:
        positions = self.positions(inputs)
        return self._index[2][positions].reshape(len(positions), self.width)

    def positions(self, inputs: Inputs) -> Array:
        """Return rows x crosses of positions among the keys. One past the last stands for none."""
        ordered, order, _ = self._index
        wanted = self.hashes(key_columns(inputs, self.columns)) + np.arange(len(self.sizes), dtype=np.uint64)
        at = ordered.searchsorted(wanted)
        return np.where(ordered[at] == wanted, order[at], len(self.keys))

    @staticmethod
    def hashes(keys: Array) -> Array:
        """Return 64 bits for each run along the last axis."""
        places = scramble(np.arange(keys.shape[-1]))
        return scramble(float_bits(keys) + places).sum(axis=-1, dtype=np.uint64)

    @cached_property
    def _index(self) -> tuple[Array, Array, Array]:
        """The keys' hashes in order, their positions, and the values. Each ends with an entry for no key."""
        hashes = self.hashes(self.keys) + np.arange(len(self.sizes), dtype=np.uint64).repeat(self.sizes)
        hashes = np.append(hashes, ~np.uint64(0))
        order = hashes.argsort(kind="stable")
        return hashes[order], order, np.vstack([self.values, np.zeros(self.values.shape[1])])

    def names(self, schema: Schema) -> list[str]:
        names = _input_names(schema)
        return [f"mean target by {' and '.join(names[c] for c in cross if c >= 0)}" for cross in self.columns]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        n_inputs = len(schema.numbers) + len(schema.categories)
        columns = stored_array(arrays, "columns", np.int64, (None, None), within=(-1, n_inputs - 1))
        sizes = stored_array(arrays, "sizes", np.int64, (len(columns),), within=(0, 2**31))
        keys = stored_array(arrays, "keys", np.float64, (int(sizes.sum()), columns.shape[1]), finite=False)
        return cls(columns, sizes, keys, stored_array(arrays, "values", np.float64, (len(keys), None)))


def key_columns(inputs: Inputs, columns: Array) -> Array:
    """Return each row's values of these inputs, in the form of `Crosses.keys`."""
    n_numbers, keys = inputs.numbers.shape[1], np.zeros((len(inputs.numbers), *columns.shape))
    is_category, is_number = columns >= n_numbers, (columns >= 0) & (columns < n_numbers)
    keys[:, is_number] = inputs.numbers[:, columns[is_number]][:]  # The last slice unpacks a large table's.
    keys[:, is_category] = inputs.codes[:, columns[is_category] - n_numbers]
    return keys


def _input_names(schema: Schema) -> list[str]:
    numbers = (f"{part} of {column}" if part else column for column, part in schema.numbers)
    return [*numbers, *(column.name for column in schema.categories)]
