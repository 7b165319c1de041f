"""A folder of text files as points: word frequencies, and on request the lengths of texts and sentences."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
from scipy import sparse

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import counted, listed
from eout.model.words import split_words
from eout.table.readers.files import as_utf8
from eout.unsupervised.axes import principal_coordinates
from eout.unsupervised.cluster_profiles import Json, effects, inside_and_outside, median_trait, trait
from eout.unsupervised.dip_test import Grain
from eout.unsupervised.space import Space

MOST_FILES = 1_000_000
MOST_BYTES = 64 * 2**20
MOST_WORDS = 20_000
AXES = 100
NAMING_WORDS = 10
LENGTH_WEIGHT = 0.12  # Of one deviation in a log length, against 1 for a whole text's words.
LENGTHS = ("words in the document", "words in a sentence")
SENTENCE_END = re.compile(r"[.!?]+[\"')\u201d\u2019]*(?:\s+|$)|[\u3002\uff01\uff1f]+")
NOT_TEXT = (b"%PDF", b"PK\x03\x04", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8\xff", b"\xd0\xcf\x11\xe0")


def list_files(folder: Path, outputs: Collection[str]) -> list[Path]:
    """Return the files in and below a folder, but for hidden ones and the `outputs` of earlier runs."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        ours = outputs if all(name in names for name in outputs) else ()
        files += [Path(parent, name) for name in names if not name.startswith(".") and name not in ours]
        if len(files) > MOST_FILES:
            raise InputError(f"There are more than {MOST_FILES:,} files in {folder}, which is the limit.")
    return sorted(filter(Path.is_file, files))


class Documents:
    unit, is_text = "document", True

    def __init__(self, folder: Path, files: list[Path], lengths: bool, context: Context) -> None:
        self.title, self.columns = folder.resolve().name, list[Json]()
        self.names: list[str] = []
        self.notes: list[str] = []
        counts, words, sizes = self._count(self._read(folder, files, context), lengths)
        if len(self.names) < 2:
            found = f"{counted(len(self.names), 'text file')} with words in {folder}"
            raise InputError(
                f"Found {found}; clustering needs at least 2. For a table, give the file itself."
            )
        n_holding = np.bincount(counts.indices, minlength=len(words))
        kept = np.flatnonzero((n_holding > 1) & np.array(list(map(_is_word, words))))
        if not len(kept):
            raise InputError(f"No two files in {folder} share a word, so there is nothing to group them by.")
        kept = np.sort(kept[np.argsort(-n_holding[kept], kind="stable")[:MOST_WORDS]])
        self.words, self.weights = [words[word] for word in kept], counts[:, kept]
        rarity = np.log((len(self.names) + 1) / n_holding[kept])
        self.weights.data = ((1 + np.log(self.weights.data)) * rarity[self.weights.indices]).astype(
            np.float32
        )
        norms = np.sqrt(self.weights.power(2).sum(axis=1))
        self.weights.data /= np.repeat(norms, np.diff(self.weights.indptr))
        X, self.lengths = principal_coordinates(self.weights, AXES), sizes if lengths else sizes[:, :0]
        logs = np.log(self.lengths)
        X = np.hstack([X, LENGTH_WEIGHT * (logs - logs.mean(axis=0)) / np.maximum(logs.std(axis=0), 0.1)])
        self.spaces = [Space(X.astype(np.float32), Grain.smooth(X.shape[1]))]

    def cells(self) -> dict[str, Array]:
        return {"file": np.array(self.names, dtype=object)}

    def name(self, row: int) -> str:
        return self.names[row]

    def cluster_profiles(self, labels: Array) -> list[list[Json]]:
        weight_in, weight_out = inside_and_outside(self.weights, labels)
        share_in, share_out = inside_and_outside(self.weights.sign(), labels)
        strengths = np.maximum(weight_in - weight_out, 0) * np.maximum(share_in - share_out, 0)
        length_effects, found = effects(np.log(self.lengths), labels), []
        for cluster, strength in enumerate(strengths):
            words = np.argsort(-strength, kind="stable")[: min(NAMING_WORDS, np.count_nonzero(strength))]
            shares = share_in[cluster].tolist(), share_out[cluster].tolist()
            found.append([trait("word", None, self.words[w], shares[0][w], shares[1][w]) for w in words])
            for length in np.flatnonzero(length_effects[cluster]):
                found[-1] += filter(
                    None, [median_trait(LENGTHS[length], self.lengths[:, length], labels == cluster)]
                )
        return found

    def _read(self, folder: Path, files: list[Path], context: Context) -> Iterator[str]:
        passed_over = defaultdict(list)
        for file in files:
            context.check()
            name = file.relative_to(folder).as_posix()
            try:
                text = _text_of(file)
            except (InputError, OSError) as error:
                passed_over[getattr(error, "strerror", None) or str(error)].append(name)
            else:
                self.names.append(name)
                yield text
        for reason, names in passed_over.items():
            self.notes.append(f"Left out {counted(len(names), 'file')} ({reason}): {listed(names)}.")

    @staticmethod
    def _count(texts: Iterator[str], lengths: bool) -> tuple[sparse.csr_array, list[str], Array]:
        """Return the count of each word in each text, the words, and each text's two lengths."""
        positions: defaultdict[str, int] = defaultdict(count().__next__)
        indices, values, sizes = [np.empty(0, np.int32)], [np.empty(0, np.float32)], []
        for text in texts:
            counts = Counter(split_words(text))
            indices.append(np.fromiter(map(positions.__getitem__, counts), np.int32, len(counts)))
            values.append(np.fromiter(counts.values(), np.float32, len(counts)))
            n_sentences = sum(map(bool, SENTENCE_END.split(text))) if lengths else 1
            sizes.append((counts.total(), counts.total() / n_sentences))
        cells = np.concatenate(values), np.concatenate(indices), np.cumsum(list(map(len, indices)))
        return sparse.csr_array(cells, shape=(len(sizes), len(positions))), list(positions), np.array(sizes)


def _is_word(word: str) -> bool:
    return not word.isdigit() and (len(word) > 1 or not word.isascii())


def _text_of(file: Path) -> str:
    """Return a file's text, or raise `InputError` with a few words on why it has none."""
    if file.stat().st_size > MOST_BYTES:
        raise InputError(f"larger than {MOST_BYTES // 2**20} MiB")
    data, text = file.read_bytes(), "\0"
    if not data.startswith(NOT_TEXT):
        with suppress(UnicodeDecodeError):
            text = data.decode()
        if "\0" in text:
            with suppress(InputError):
                text = as_utf8(data, file.name).decode()
    if "\0" in text:
        raise InputError("not plain text")
    if not any(map(str.isalnum, text)):
        raise InputError("no words")
    return text
