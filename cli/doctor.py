"""`peekchat doctor`: the device and versions here, a model's memory plan, and which models would fit."""

import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import metadata
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Option

from cli.flags import with_settings
from messages.errors import ModelError
from messages.units import byte_size
from settings.option import flag
from settings.server import ServerSettings
from turns import last_choice
from turns.catalogue import local_settings

if TYPE_CHECKING:
    from backends.local.backend import LocalBackend
    from backends.local.devices.hardware import Hardware
    from backends.local.loading.memory import MemoryPlan

_PACKAGES = (
    *("peekchat", "torch", "transformers", "gradio", "accelerate"),
    *("bitsandbytes", "av", "gptqmodel", "flash-attn"),
)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


@with_settings("Model", "media_tokens", "data_dir")
def doctor(
    settings: ServerSettings,
    load: Annotated[bool, Option("--load", help="Load the model, and show how it really runs.")] = False,
    check: Annotated[bool, Option("--check", help="Also test it, and exit 1 if its paths disagree.")] = False,
) -> int:
    """Show the device and versions here, the model's memory plan, and which models would fit."""
    from backends.local.backend import LocalBackend
    from backends.local.checks.select import expected
    from backends.local.cpu import kernels
    from backends.local.devices import hardware, threads
    from backends.local.loading import preflight, suggestions

    load = load or check
    local = local_settings(settings)
    machine = local.machine()
    default, why = local.default_model()
    if (last := last_choice.read(settings)) and last_choice.is_here(last):
        default, why = last, "it was chosen last"
    free = ", ".join(f"{byte_size(free)} on {device}" for device, free in machine.free.items())
    chosen = sorted(settings.model_fields_set & set(local.__dataclass_fields__))
    facts = {
        "Device": machine.label,
        "Not in use": " ".join(machine.problems),
        "Threads": str(threads.configure(settings.threads)),
        "Kernels": (kernels.unavailable_reason() or kernels.library().variant) if machine.kind == "cpu" else "",
        "Decoding": expected(machine.kind, settings.decoding, settings.precision),
        "Free memory": free + (", by --memory-mb" if machine.is_limited else ""),
        "Default model": "" if check and settings.model else f"{default}: {why}",
        "Options": " ".join(f"{flag(name)} {getattr(settings, name)}" for name in chosen),
        "Conversations": "" if check else str(settings.data_folder),  # a report is for others to read
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{package: _version(package) for package in _PACKAGES},
        "torch": f"{_version('torch')} ({hardware.torch_build()})",
    }
    name = (settings.model or [default])[0]
    # The default model is fetched only to be loaded. Its plan can be made from the suggestions' footprints.
    names = settings.model or ([default] if load or default not in suggestions.SUGGESTED else [])
    backends = {one: LocalBackend(one, local) for one in names}
    if load:
        with _working() as say:
            backends[name].fetch(lambda progress: say(progress.label))
            runs_on = backends[name].load(lambda progress: say(progress.label))
        facts["Decoding"] = f"{backends[name].decoding} ({name}, {runs_on})"
    plans = {one: backend.memory for one, backend in backends.items()}
    for one, footprint in suggestions.SUGGESTED.items():
        plans.setdefault(one, preflight.plan_for(footprint, machine, local.wishes(machine)))
    refusals = _refusals(backends)
    plan = {"Cannot load": refusals[name]} if name in refusals else _plan_facts(plans[name], machine)
    console = Console(highlight=False)
    console.print(_pairs(facts), "", _pairs({"Plan for": name} | plan), "")
    if check:
        return _check(backends[name], console)
    console.print(_sizes(plans, refusals))
    return 0


def _refusals(backends: dict[str, "LocalBackend"]) -> dict[str, str]:
    """Returns the models that cannot be loaded here, each with the reason."""
    refusals = {}
    for name, backend in backends.items():
        try:
            backend.check_loadable()
        except ModelError as error:
            refusals[name] = str(error)
    return refusals


@contextmanager
def _working() -> Iterator[Callable[[str], None]]:
    """Gives a function that shows what is going on. Meanwhile stdout is kept clean: gptqmodel prints a banner."""
    with redirect_stdout(sys.stderr), Console(stderr=True).status("") as status:
        yield lambda label: status.update(Text(label))


def _check(backend: "LocalBackend", console: Console) -> int:
    """Runs the checks on a loaded model, prints what they find, and returns the exit status."""
    from cli.checkup import findings, verdict

    with _working() as say:
        found = dict(findings(backend, lambda name: say(f"Checking: {name}")))
    console.print(_pairs({name: finding.text for name, finding in found.items()} | {"Result": verdict(found)}))
    return 1 if any(finding.is_fault for finding in found.values()) else 0


def _pairs(facts: dict[str, str]) -> Table:
    """Lays facts out in two columns, leaving out the empty ones."""
    table = Table(show_header=False, box=None)
    table.add_column(min_width=13)
    table.add_column(overflow="fold")
    for name, fact in facts.items():
        if fact:
            table.add_row(Text(name, "bold"), Text(fact))
    return table


def _plan_facts(plan: "MemoryPlan", machine: "Hardware") -> dict[str, str]:
    """Words a memory plan, as a fact for each heading."""
    peaks = (
        f"{byte_size(peak)} of {byte_size(machine.free[device])} on {device}" for device, peak in plan.peak.items()
    )
    weights = f"{byte_size(sum(plan.weights.values()))} in {plan.label if plan.kernels else plan.precision}"
    if not plan.fits:
        return {"Weights": weights, "Does not fit": f"Even the shortest context needs {', '.join(peaks)}"}
    graphs = f"{byte_size(plan.graph_slots * plan.token_bytes)}, for chats of up to {plan.graph_tokens:,} tokens"
    kept = (plan.prefix_bytes - plan.cross_bytes) // plan.token_bytes
    return {
        "Weights": f"At most {weights}" if plan.kernels else weights,
        "Layers": ", ".join(f"{count} on {device}" for device, count in plan.layers.items() if len(plan.layers) > 1),
        "Context": f"{plan.context:,} tokens, at {plan.token_bytes:,} bytes of keys and values each",
        "Budgets": f"{plan.budget.video:,} tokens for a video, {plan.budget.document:,} for a document",
        "Chat cache": f"{byte_size(plan.prefix_bytes)}: {max(kept, 0):,} tokens, the chat being answered included",
        "Picture cache": byte_size(plan.feature_bytes),
        "Graph buffers": graphs if plan.graph_slots else "",
        "Peak": f"{', '.join(peaks)}, with every cache full",
        "Note": " ".join(plan.warnings),
    }


def _sizes(plans: dict[str, "MemoryPlan"], refusals: dict[str, str]) -> Table:
    """Makes the table of models, with what each needs and whether it runs here."""
    table = Table("Model", "Precision", "Context", "Needs", "Runs", box=None)
    table.columns[0].overflow = "fold"
    for name, plan in plans.items():
        runs = plan.fits and name not in refusals
        context = f"{plan.sure_context or plan.context:,}" if runs else ""
        table.add_row(Text(name), plan.label, context, byte_size(plan.needs), "yes" if runs else "no")
    return table
