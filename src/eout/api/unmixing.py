"""Pulling sources apart from a recording made with several microphones."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eout.api.folder import check_writable, locked
from eout.api.overwriting import refuse_foreign
from eout.core.arrays import Array
from eout.core.context import Context, count_threads
from eout.core.errors import InputError
from eout.core.files import refuse_overwriting, replacing
from eout.core.threads import serial_blas
from eout.report.sources import sources_text
from eout.study.options import Options
from eout.unsupervised.audio_sources import Separation, separate
from eout.unsupervised.sound import Recording, read_recording, write_sound

File = str | os.PathLike[str]
WRITTEN_NAME = ".sources"  # The checksum and name of each file that the last run wrote.


@dataclass(frozen=True, repr=False, eq=False)
class Sources:
    """The separated `sources`, a column each and loudest first, at `rate` frames a second."""

    rate: int
    _found: Separation
    _stored_as: type
    _input_files: list[Path]

    @property
    def sources(self) -> Array:
        return self._found.sources

    @property
    def mixing(self) -> Array:
        """Channels x sources: `sources @ mixing.T` is the recording, less its mean."""
        return self._found.mixing

    def __repr__(self) -> str:
        return sources_text(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        relative = self.mixing / np.abs(self.mixing).max()  # Or extreme gains could not be squared.
        powers = np.square(relative).sum(axis=0) * [source.var() for source in self.sources.T]
        return {
            "rate": self.rate,
            "frames": len(self.sources),
            "channels": len(self.mixing),
            "sources": [
                {
                    "file": name,
                    "share": float(power / powers.sum()),
                    "gains": gains,
                    "gaussian": bool(is_gaussian),
                }
                for name, power, gains, is_gaussian in zip(
                    self._names(), powers, self.mixing.T.tolist(), self._found.is_gaussian, strict=True
                )
            ],
            "converged": self._found.converged,
            "notes": list(self._found.notes),
        }

    def save(self, folder: File, *, overwrite: bool = False) -> None:
        """Write source-1.wav, source-2.wav, ... into `folder`, each in full before any replaces an earlier one.

        Further sources of the last run there are removed, unless they were changed since or are inputs.
        Without `overwrite`, only files that are as the last run wrote them are replaced.
        """
        folder = Path(folder).expanduser()
        check_writable(folder, self._input_files)
        paths = [folder / name for name in self._names()]
        refuse_overwriting([*paths, folder / WRITTEN_NAME], self._input_files)
        with locked(folder):
            for path in () if overwrite else paths:
                refuse_foreign(path, _is_as_written)
            with ExitStack() as stack:
                for path, source in zip(paths, self.sources.T, strict=True):
                    file = stack.enter_context(replacing(path))
                    write_sound(file, source, self.rate, self._stored_as)
                    file.flush()
            _remove_earlier(folder, paths, self._input_files)
            with replacing(folder / WRITTEN_NAME) as file:
                file.writelines(map(_checksum_line, filter(Path.is_file, paths)))

    def _names(self) -> list[str]:
        return [f"source-{number}.wav" for number in range(1, self.sources.shape[1] + 1)]


def unmix(
    mix: File | Sequence[File] | Array,
    *,
    out: File | None = None,
    sources: int | None = None,
    rate: int = 44_100,
    seed: int = 0,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Sources:
    """Undo the instantaneous mixing of independent sounds. Echoes and delays are not undone.

    `mix` is a WAV file with several channels, a list of WAV files, or an array of frames x channels with
    its `rate`. `sources` says how many to look for, if they are fewer than the channels. No file is
    written unless `out` names a folder.

    >>> time = np.arange(8000) / 8000
    >>> tones = np.column_stack([np.sin(2000 * time), np.sign(np.sin(1300 * time))])
    >>> unmix(tones @ [[1, 0.5], [0.4, 1]], rate=8000).sources.shape
    (8000, 2)
    """
    context, seed = Context(count_threads(jobs)), Options(target="", seed=seed).seed
    given = [mix] if isinstance(mix, str | os.PathLike) else mix
    are_files = isinstance(given, Sequence) and all(isinstance(file, str | os.PathLike) for file in given)
    files = [Path(file).expanduser() for file in given] if are_files else []
    if out is not None:
        check_writable(Path(out).expanduser(), files)
    recording = read_recording(files, context) if files else _from_array(mix, rate)
    with serial_blas():
        found = separate(recording, sources, seed, context)
    result = Sources(recording.rate, found, recording.stored_as, [file.absolute() for file in files])
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def _remove_earlier(folder: Path, written: list[Path], inputs: list[Path]) -> None:
    for path in filter(Path.is_file, set(folder.glob("source-*.wav")) - set(written)):
        with suppress(OSError, InputError):  # In any doubt, the file stays.
            refuse_overwriting([path], inputs)
            if _is_as_written(path):
                path.unlink()


def _is_as_written(path: Path) -> bool:
    return _checksum_line(path) in path.with_name(WRITTEN_NAME).read_bytes().splitlines(keepends=True)


def _checksum_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return os.fsencode(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")


def _from_array(mix: Any, rate: int) -> Recording:
    if not (isinstance(rate, int | np.integer) and 0 < rate < 2**29):
        raise InputError(f"rate must be a whole number of frames a second, got {rate!r}.")
    wanted = "Give WAV files, or an array of numbers with a row for each frame and a column for each channel."
    try:
        samples = np.asarray(mix)
    except ValueError as error:
        raise InputError(wanted) from error
    if samples.dtype.kind not in "iuf" or samples.ndim not in (1, 2) or not samples.size:
        raise InputError(wanted)
    step = 0.0 if samples.dtype.kind == "f" else 1.0
    dtype = np.float32 if samples.dtype == np.float32 else np.float64
    return Recording(samples.reshape(len(samples), -1).astype(dtype, copy=False), int(rate), step)
