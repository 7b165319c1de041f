"""What differs between systems: the shell's quoting, and files that another program holds."""

import json
import subprocess
import sys

import pytest

from eout import InputError
from eout.core.files import refuse_overwriting
from eout.core.shell import shell_line

WORDS = [
    "plain",
    "my table.csv",
    "a&b|c",
    "(x)",
    "it's",
    'say "no"',
    "5%",
    "C:\\my data\\",
    "a,b=c",
    "$HOME",
    "",
]


def test_a_printed_command_runs_in_the_systems_shell(tmp_path):
    (script := tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = shell_line([sys.executable, str(script), *WORDS])
    assert json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout) == WORDS


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows keeps an open file from being replaced")
def test_an_output_that_is_open_elsewhere_is_refused_before_the_work(tmp_path):
    with (path := tmp_path / "out.csv").open("w"), pytest.raises(InputError, match="has it open"):
        refuse_overwriting([path], [])
    refuse_overwriting([path], [])
