"""The matrix of word flags, which also carries the texts that they were found in."""

from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np

from eout.core.arrays import Array


class WordFlags(np.ndarray):
    """Rows that are taken or joined keep their texts. Anything else that is made of it has none."""

    texts: Array  # rows x text columns, of str.
    tfidf: dict[Hashable, Any]  # Of these texts, by vocabulary: many members of a model ask for the same.

    def __getitem__(self, index: Any) -> Any:
        flags = np.asarray(self)[index]
        return (
            flags if isinstance(index, tuple) or flags.ndim < 2 else with_texts(flags, texts_of(self)[index])
        )

    def __array_finalize__(self, source: Any) -> None:
        self.texts, self.tfidf = np.empty((len(self) if self.ndim else 0, 0), dtype=object), {}

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.concatenate and len(args) == 1 and not kwargs:
            flags, texts = (np.concatenate(list(map(part, args[0]))) for part in (np.asarray, texts_of))
            return with_texts(flags, texts)
        return super().__array_function__(function, types, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return with_texts, (np.asarray(self), self.texts)


def with_texts(flags: Array, texts: Array) -> Array:
    if not texts.shape[1]:
        return np.asarray(flags)
    words = np.asarray(flags).view(WordFlags)
    words.texts = texts
    return cast(Array, words)


def texts_of(words: Array) -> Array:
    return words.texts if isinstance(words, WordFlags) else np.empty((len(words), 0), dtype=object)
