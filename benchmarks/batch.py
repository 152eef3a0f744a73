"""Whether `peekchat batch` stays level in memory over 10,000 different pictures, on a tiny local model."""

import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import report
from tests.support import tiny
from tests.support.files import pattern
from tests.support.server import PEEKCHAT

MARKS = (500, 2500, 5000, 9900)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files, out, rows = Path(scratch) / "files", Path(scratch) / "out.jsonl", []
        files.mkdir()
        for seed in range(10_000):
            pattern((160, 120), seed).save(files / f"{seed}.jpg")
        model = tiny.make("qwen3_vl", Path(scratch) / "model")
        options = ["--model", model, "--device", "cpu", "--max-tokens", "2", "--prompt", "What?", "--out", out]
        with subprocess.Popen([*PEEKCHAT, "batch", files, *options]) as run:
            for mark in MARKS:
                while run.poll() is None and (not out.exists() or out.read_bytes().count(b"\n") < mark):
                    time.sleep(0.2)
                size = report.memory(run.pid, "VmRSS")
                rows.append([mark, size, size / (rows[0][1] if rows else size)])
    report.table(["files done", "GB", "ratio"], rows)


if __name__ == "__main__":
    main()
