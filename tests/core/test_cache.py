import os
import subprocess
import sys

# Root may write anywhere, so this refuses the probe with which Numba tests a folder, as a read-only one does.
CALL_A_KERNEL = """
import sys, tempfile
from eout.core.context import compile_listeners

def refuse(dir=None, make=tempfile.TemporaryFile):
    if any(folder in dir for folder in sys.argv[1:]):
        raise PermissionError
    return make(dir=dir)

tempfile.TemporaryFile = refuse
compile_listeners.append(lambda: print("compiling"))
from eout.core.simd.vecmath import log64
log64(2.0)
"""


def test_a_read_only_cache_is_read_and_what_it_lacks_is_kept_elsewhere(tmp_path):
    def compiles(cache, *read_only):
        folders = {
            "NUMBA_CACHE_DIR": str(tmp_path / cache),
            "HOME": str(tmp_path),
            "XDG_CACHE_HOME": str(tmp_path),
        }
        command = [sys.executable, "-c", CALL_A_KERNEL, "__pycache__", *map(str, read_only)]
        return b"compiling" in subprocess.check_output(command, env=os.environ | folders)

    assert compiles("filled")
    assert not compiles("filled", tmp_path)
    assert compiles("empty", tmp_path / "empty")
    assert not compiles("empty", tmp_path / "empty")
