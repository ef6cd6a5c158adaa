"""Scripts are written against these names. A line may be added to interface.txt; a released one must stay."""

import inspect
import json
from pathlib import Path

import stager as package
from stager.torch import StagedSampler
from tests.support.interface import commands, plugin_options

STATS = {"hits", "misses", "staged_files", "staged_bytes", "failed_files"}
PROFILE = {"files", "files_read", "bytes_read", "reads", "bytes_written", "partial"}


def argument(action):
    name = " ".join(action.option_strings) or action.metavar
    kind = type(action).__name__.strip("_").removesuffix("Action").lower()
    kind = {"onlyonce": "store"}.get(kind, kind)  # it takes the same words, and refuses a second value
    facts = {"nargs": action.nargs, "choices": action.choices, "default": action.default}
    told = [f"{key}={value}" for key, value in facts.items() if value and value != "==SUPPRESS=="]
    return ", ".join([f"{name}: {kind}", *["required"] * bool(action.required and action.option_strings), *told])


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])


def interface():
    for command, actions in commands().items():
        yield command
        yield from (f"{command} {argument(action)}" for action in actions)
    yield from (f"#SBATCH {name}={value}" for name, value in plugin_options().items())
    public = {name: getattr(package, name) for name in package.__all__} | {"torch.StagedSampler": StagedSampler}
    for name, value in public.items():
        yield f"stager.{name}{signature(value)}"
        methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        yield from (f"stager.{name}.{key}{signature(method)}" for key, method in methods if not key.startswith("_"))


def test_commands_options_and_functions():
    assert list(interface()) == Path(__file__).with_name("interface.txt").read_text().splitlines()


def test_json_keys(stager, dataset, dest, tmp_path):
    data = dataset()
    plan = json.loads(stager("plan", data.root, "--json").stdout)
    assert set(plan["profile"]) >= PROFILE and set(plan["selected"]) >= {"files", "bytes"} and plan["warnings"] == []
    stager("run", "--profile", data.root, "--dest", dest, "--stats", tmp_path / "stats", "--", "true")
    assert set(json.loads((tmp_path / "stats").read_text())) >= STATS
