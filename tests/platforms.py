"""Run the demo and the core tests on Windows (Wine), on Arm (qemu) and with AVX2 alone, from x86 Debian.

Each platform then predicts from every platform's model, and the answers must agree. It needs micromamba, and
the packages qemu-user, libc6-arm64-cross, wine, wine64 and binutils-mingw-w64-x86-64.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
CORE_TESTS = [
    "tests/core",
    "tests/model/test_format.py",
    "tests/table/test_read.py",
    "tests/table/test_write.py",
    "tests/table/test_parquet.py",
    "tests/api/test_folder.py",
    "tests/cli/test_outputs.py",
    "tests/cli/test_command.py::test_a_closed_pipe_ends_the_command_quietly",
]


class Platform(NamedTuple):
    python: list[str]
    environment: dict[str, str]

    def run(self, *arguments):
        """Wine's Python needs pipes, and paths from the working folder mean the same to it."""
        words = [os.path.relpath(word, ROOT) if isinstance(word, Path) else word for word in arguments]
        return call(*self.python, *words, **self.environment)


def call(*command, **environment):
    ended = subprocess.run(
        list(map(str, command)), cwd=ROOT, env=os.environ | environment, input=b"", capture_output=True
    )
    printed = ended.stdout.decode(errors="replace")
    if ended.returncode:
        sys.exit(
            f"{shlex.join(map(str, command))}\n{printed[-12_000:]}{ended.stderr.decode(errors='replace')[-3000:]}"
        )
    return printed


def install(prefix, conda_platform, wheel_platform, packages):
    """Fetch another platform's Python and wheels. eout itself is used from the checkout."""
    if not prefix.exists():
        create = [
            "create",
            "--yes",
            "--prefix",
            prefix,
            "--platform",
            conda_platform,
            "--channel",
            "conda-forge",
        ]
        call("micromamba", *create, "python=3.11", CONDA_OVERRIDE_GLIBC="2.36")
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    where = ["--target", prefix / packages, "--python-platform", wheel_platform, "--python-version", "3.11"]
    pinned = ["--constraint", "constraints.txt", "--only-binary", ":all:"]
    call(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        *where,
        *pinned,
        *needed,
        "hypothesis",
        "openpyxl",
        "pandas",
        "pytest",
    )
    (prefix / packages / "eout.pth").write_text(os.path.relpath(ROOT / "src", prefix / packages))


def windows(folder):
    install(folder / "python", "win-64", "x86_64-pc-windows-msvc", "Lib/site-packages")
    # NumPy needs Microsoft's C runtime, which comes with this Python, in place of Wine's.
    settings = {"WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe=", "WINEDEBUG": "-all"}
    platform = Platform(
        ["wine", str(folder / "python" / "python.exe")], settings | {"WINEPREFIX": str(folder / "wine")}
    )
    platform.run("--version")
    # Wheels built with Rust import a random number generator that Wine 8 has under an older name.
    library = folder / "wine/drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        (exports := folder / "exports.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        call("x86_64-w64-mingw32-as", "-o", folder / "empty.o", os.devnull)
        call("x86_64-w64-mingw32-ld", "--shared", "--entry=0", "-o", library, folder / "empty.o", exports)
    return platform


def arm(folder):
    prefix = folder / "python"
    install(prefix, "linux-aarch64", "aarch64-manylinux_2_28", "lib/python3.11/site-packages")
    qemu = [
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        "-cpu",
        "neoverse-n1",
        "-E",
        f"LD_LIBRARY_PATH={prefix}/lib",
    ]
    # As `sys.executable`, this script lets the emulated Python start another.
    launcher = prefix / "bin" / "emulated-python"
    launcher.write_text(
        f'#!/bin/sh\nexec {shlex.join(qemu)} -0 "$0" {shlex.quote(f"{prefix}/bin/python3.11")} "$@"\n'
    )
    launcher.chmod(0o755)
    # The emulated process would otherwise read the host's description of its CPU.
    cpu = {"NUMBA_CPU_NAME": "neoverse-n1", "NUMBA_CPU_FEATURES": "+neon", "OPENBLAS_CORETYPE": "ARMV8"}
    # qemu makes up /proc/self/stat, whose flags tell of a fork.
    unseen = "tests/table/test_read.py::test_a_fork_is_noticed_even_if_it_came_before_the_import"
    return Platform([str(launcher)], cpu | {"PYTEST_ADDOPTS": f"--deselect {unseen}"})


def avx2(folder):
    cpu = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "OPENBLAS_CORETYPE": "Haswell"}
    return Platform([sys.executable], cpu | {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"})


def main():
    makers = {maker.__name__: maker for maker in (windows, arm, avx2)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Among {', '.join(makers)}. Default: all.")
    parser.add_argument("--folder", type=Path, default=Path(sys.prefix, "platforms"))
    given = parser.parse_args()
    platforms, home = {}, given.folder.absolute()
    for name in given.names or makers:
        started, folder = time.monotonic(), home / name
        folder.mkdir(parents=True, exist_ok=True)
        platform = platforms[name] = makers[name](folder)
        platform.environment["NUMBA_CACHE_DIR"] = str(folder / "cache")
        platform.run("-m", "eout", "demo", "--out", folder / "demo", "--overwrite")
        summary = platform.run("-m", "pytest", "-q", "-p", "no:cacheprovider", *CORE_TESTS).splitlines()[-1]
        print(f"{name}: the demo ran; {summary}; {time.monotonic() - started:.0f} s in all", flush=True)
    for saved in platforms:
        demo = home / saved / "demo"
        printed = [
            each.run("-m", "eout", "predict", demo, next(demo.glob("*.csv"))) for each in platforms.values()
        ]
        answers = [np.loadtxt(text.splitlines(), delimiter=",", skiprows=1, usecols=-1) for text in printed]
        difference = np.ptp(answers, axis=0).max()
        print(
            f"The model from {saved} gives probabilities within {difference:.0e} on {', '.join(platforms)}."
        )
        if not difference < 1e-6:
            sys.exit(1)


if __name__ == "__main__":
    main()
