"""Reading and writing WAV files."""

import io
import struct
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from scipy.io import wavfile

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import listed

MOST_CHANNELS = 256


class Recording(NamedTuple):
    samples: Array  # frames x channels; full scale is 1.
    rate: int
    step: float = 0.0  # Between two values that the file can hold.
    stored_as: type = np.float32
    notes: tuple[str, ...] = ()


def read_recording(files: Sequence[Path], context: Context) -> Recording:
    """Return the channels of all the files side by side."""
    parts = [_read(file, context) for file in files]
    if len({part.rate for part in parts}) > 1:
        rates = listed([f"{file.name} has {part.rate:,} Hz" for file, part in zip(files, parts, strict=True)])
        raise InputError(f"The files have different sample rates: {rates}. Resample them to one rate.")
    notes = [note for part in parts for note in part.notes]
    lengths = [len(part.samples) for part in parts]
    if min(lengths) < max(lengths):
        notes.append(
            f"The files differ in length, so only the first {min(lengths):,} frames of each were used."
        )
    samples = np.hstack([part.samples[: min(lengths)] for part in parts])
    kinds = {part.stored_as for part in parts}
    stored_as = next(kind for kind in (np.float32, np.int32, np.int16) if kind in kinds)
    return Recording(samples, parts[0].rate, max(part.step for part in parts), stored_as, tuple(notes))


def write_sound(file: BinaryIO, samples: Array, rate: int, stored_as: type) -> None:
    if stored_as is not np.float32:
        samples = np.rint(samples * float(np.iinfo(stored_as).max))
    wavfile.write(buffer := io.BytesIO(), rate, samples.astype(stored_as))
    file.write(buffer.getbuffer())


def _read(file: Path, context: Context) -> Recording:
    if not file.is_file():
        raise InputError(
            f"{file} is not a file. Give the WAV files." if file.exists() else f"There is no file {file}."
        )
    context.require_memory(12 * file.stat().st_size, f"Unmixing {file.name}", "Cut it into shorter pieces.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", wavfile.WavFileWarning)  # Of tags, and of lengths left open.
            rate, stored = wavfile.read(file)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from error
    except (ValueError, TypeError, EOFError, ArithmeticError, UnboundLocalError, struct.error) as error:
        raise InputError(
            f"{file.name} is not a whole WAV file of integer or floating-point samples."
        ) from error
    if not stored.size or rate < 1:
        raise InputError(f"{file.name} holds no sound.")
    stored = stored.reshape(len(stored), -1)
    if stored.dtype.kind == "f":
        return Recording(stored.astype(f"f{min(8, max(4, stored.itemsize))}"), rate)
    full = 2.0 ** (8 * stored.itemsize - 1)
    # 24-bit samples arrive in the top bits of 32, so the lowest bit in use is the step.
    bits = int(np.bitwise_or.reduce(stored, axis=None))
    step = min(bits & -bits, 256 if stored.itemsize > 2 else 1)
    samples = (stored.astype(np.float32) - (full if stored.dtype.kind == "u" else 0)) / full
    n_clipped = np.count_nonzero(np.abs(samples) >= 1 - step / full)
    note = f"{file.name} is clipped at {n_clipped:,} samples, and those will not separate cleanly."
    notes = (note,) if n_clipped > samples.size / 1000 else ()
    return Recording(samples, rate, step / full, np.int32 if stored.itemsize > 2 else np.int16, notes)
