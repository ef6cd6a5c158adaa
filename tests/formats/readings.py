"""What the public interface makes of the files in release/.

Run by the last release's Python, this script writes release/readings.json.
"""

import json
import subprocess
import sys
from pathlib import Path

import stager

RELEASE = Path(__file__).with_name("release")
RECORDING, MODEL = RELEASE / "recording", RELEASE / "model.json"
WORDING = ("advice", "warnings", "policy")  # these may change, and the last is a path


def command(*words):
    return subprocess.run([sys.executable, "-m", "stager", *words], stdout=subprocess.PIPE, check=True).stdout


def plan(source, *options):
    result = json.loads(command("plan", source, "--json", *options))
    return {key: value for key, value in result.items() if key not in WORDING}


def columns(frame):
    return {name: [ascii(value) for value in column.tolist()] for name, column in [("", frame.index), *frame.items()]}


def recording():
    run = stager.load_profile(RECORDING)
    return {"records": columns(run.records.round(9)), "calls": columns(run.calls.round(9))}  # to the nanosecond


READINGS = {
    "manifest": lambda: {
        "paths": ascii(command("show", "--paths", "-0", RELEASE / "manifest")),
        "plan": plan(RELEASE / "manifest"),
    },
    "policy": lambda: {
        path.stem: plan(RECORDING, "--policy", path, "--model", MODEL) for path in sorted(RELEASE.glob("policies/*"))
    },
    "model": lambda: columns(stager.predict(RECORDING, MODEL).round(12)),
    "recording": recording,
}

if __name__ == "__main__":
    lines = [f'"{name}": {json.dumps(read())}' for name, read in READINGS.items()]
    (RELEASE / "readings.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
