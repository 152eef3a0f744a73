import shlex
import subprocess
import sys

from tests.support.files import DATA
from tests.support.server import PEEKCHAT


def test_every_awkward_file_is_read_right():
    command = shlex.join(PEEKCHAT) + " inspect {files} --json --save {dir}"
    folder = DATA / "inputs"
    run = subprocess.run(
        [sys.executable, folder / "check.py", folder, command, "--jobs", "2"], capture_output=True, text=True
    )
    assert [line for line in run.stdout.splitlines() if not line.startswith("right")] == ["75 of 75 read right"]
