"""Install eout in each way that it promises, in a new environment outside the checkout, and use it there."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Between them, these use every dependency and every family of kernels.
CROSS_SECTION = (
    "tests/table/test_read.py",
    "tests/table/test_write.py",
    "tests/table/test_parquet.py",
    "tests/model/test_format.py",
    "tests/cli/test_inspect.py",
    "tests/test_plot.py",
    "src/eout/estimators",
)
WITH_DASK = tuple(
    f"tests/scale/test_{name}.py"
    for name in ("linear", "boosting_on_dask", "saved_model", "study_on_a_cluster")
)


class Trial:
    """A new environment. All have one path and one compile cache, so equal versions compile only once."""

    def __init__(self, folder, python):
        self.folder, self.bin = folder, folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        self.uv("venv", "--clear", "--no-project", "--python", python, self.bin.parent)

    def run(self, *command):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(self.folder / "cache")}
        environment.pop("PYTHONPATH", None)
        ended = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        if ended.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))}\n{ended.stdout[-6000:]}{ended.stderr[-3000:]}")
        return ended.stdout

    def uv(self, *arguments):
        return self.run(sys.executable, "-m", "uv", *arguments)

    def pip(self, command, *arguments):
        return self.uv("pip", command, "--python", self.bin.parent, *arguments)

    def wheel(self):
        if not (dist := self.folder / "dist").exists():
            self.uv("build", "--out-dir", dist, ROOT)
        return next(dist.glob("*.whl"))

    def use(self):
        eout, table = self.bin / "eout", "demo-eout/eout-demo-tumours.csv"
        for command in ["demo"], ["fit", table, "--target", "mean area", "--out", "area-eout"]:
            assert "On new rows" in self.run(eout, *command), f"`eout {command[0]}` gave no verdict"
        assert len(self.run(eout, "predict", "area-eout", table).splitlines()) == 570

    def test(self, paths):
        """Run some tests against the installed package, with no change to what is installed."""
        (pins := self.folder / "pins.txt").write_text(self.pip("freeze", "--exclude", "eout"))
        tools = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
            "optional-dependencies"
        ]["test"]
        self.pip("install", "--constraint", pins, *(tool for tool in tools if not tool.startswith("eout")))
        package = next(self.bin.parent.glob("**/site-packages/eout"))
        paths = [
            package / path.removeprefix("src/eout/") if path.startswith("src") else ROOT / path
            for path in paths
        ]
        options = "-q", "--tb=short", "-p", "no:cacheprovider", "-c", ROOT / "pyproject.toml"
        no_hang = "-o", "faulthandler_timeout=600", "-o", "faulthandler_exit_on_timeout=true"
        return self.run(self.bin / "python", "-m", "pytest", *options, *no_hang, *paths).splitlines()[-1]

    def versions(self):
        shown = "numba", "numpy", "polars", "scikit-learn", "dask"
        lines = [line for line in self.pip("freeze").splitlines() if line.partition("==")[0] in shown]
        return ", ".join([self.run(self.bin / "python", "--version").strip(), *lines])


def wheel(trial):
    trial.pip("install", trial.wheel())
    trial.use()


def git(trial):
    """This installs the last commit, with pip itself."""
    trial.pip("install", "pip")
    trial.run(trial.bin / "python", "-m", "pip", "install", "--no-compile", f"git+{ROOT.as_uri()}")
    trial.use()


def oldest(trial):
    trial.pip("install", "--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml", "--extra", "dask")
    trial.pip("install", "--no-deps", trial.wheel())
    trial.use()
    return trial.test(CROSS_SECTION + WITH_DASK)


def newest(trial):
    wheel(trial)
    return trial.test(CROSS_SECTION)


def newest_python():
    found = (shutil.which(f"python3.{minor}") for minor in range(30, sys.version_info.minor, -1))
    working = (
        path for path in found if path and not subprocess.run([path, "-V"], capture_output=True).returncode
    )
    return next(working, sys.executable)


def main():
    checks = {check.__name__: check for check in (wheel, git, oldest, newest)}
    parser = argparse.ArgumentParser(prog="python -m tests.installs", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="INSTALL", help=f"some of {', '.join(checks)}; default: all"
    )
    parser.add_argument("--newest", metavar="PYTHON", help="default: the newest python3.N on the PATH")
    arguments, failed = parser.parse_args(), False
    if unknown := set(arguments.names) - set(checks):
        parser.error(f"there is no install called {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.names or checks:
            started = time.monotonic()
            try:
                trial = Trial(
                    Path(folder),
                    (arguments.newest or newest_python()) if name == "newest" else sys.executable,
                )
                tests = checks[name](trial) or "no tests"
                print(
                    f"{name}: works, in {time.monotonic() - started:.0f} s ({trial.versions()}; {tests})",
                    flush=True,
                )
            except (RuntimeError, AssertionError) as error:
                print(f"{name}: FAILED\n{error}", flush=True)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main())
