"""Run as a program: peekchat under the real `spaces` wrapper, with a scheduler that only notes what it is asked.

`spaces` is imported with torch hidden, so it leaves devices alone, and the forked child runs the model on the CPU.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

os.environ |= {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": "http://127.0.0.1:1/never-called"}
sys.path.insert(0, str(Path(__file__).parents[2]))
sys.modules["torch"] = None
import gradio as gr  # noqa: E402
from spaces.zero import client  # noqa: E402

del sys.modules["torch"]
from backends.local.backend import LocalBackend  # noqa: E402
from cli.main import run  # noqa: E402


def note(**fact):
    with Path("scheduler.jsonl").open("a") as log:
        print(json.dumps(fact), file=log)


def schedule(task_id, request, duration, gpu_size):
    token = client._get_headers(request).get("x-ip-token")
    note(token=token, seconds=duration.total_seconds())
    if token == "spent" or (token == "low" and duration.total_seconds() > 20):
        raise gr.Error('You have exceeded your quota. <a href="x">Try again in 1:00:00.</a>')
    return SimpleNamespace(idle=True, nvidiaIndex=0, nvidiaUUID="none", allowToken="allowed")


def stream(self, messages, options, real=LocalBackend.stream):
    note(process=os.getpid())
    if messages[-1].text == "Crash":
        os._exit(1)
    yield from real(self, messages, options)


client.schedule, LocalBackend.stream = schedule, stream
client.release = lambda token, fail=False, **_: note(released=not fail)
client.allow = client.startup_report = lambda *_: None

sys.exit(run(["serve", *sys.argv[1:]]))
