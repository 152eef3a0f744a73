"""`peekchat doctor`: the device, memory and versions here, and which models would fit."""

import platform
from importlib import metadata

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cli.flags import with_settings
from messages.units import byte_size
from settings import Settings

_PACKAGES = (
    "peekchat",
    "torch",
    "transformers",
    "gradio",
    "accelerate",
    "bitsandbytes",
    "av",
    "gptqmodel",
    "flash-attn",
)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


@with_settings("model", "device", "data_dir")
def doctor(settings: Settings) -> None:
    """Show the device, memory and versions here, and which models would fit."""
    from backends.local import hardware, loading
    from backends.local.backend import LocalBackend, LocalSettings

    machine = hardware.detect(settings.device)
    facts = {
        "Device": f"{machine.label}, in {machine.native}",
        "Free memory": ", ".join(f"{byte_size(free)} on {device}" for device, free in machine.free.items()),
        "Default model": ": ".join(machine.default_model()),
        "Conversations": str(settings.data_folder),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{package: _version(package) for package in _PACKAGES},
    }
    about = Table(show_header=False, box=None)
    for name, fact in facts.items():
        about.add_row(Text(name, "bold"), Text(fact))
    named = {
        name: loading.survey(LocalBackend(name, LocalSettings(settings.device)).family)[0] for name in settings.model
    }
    models = Table("Model", "Precision", "Needs", "Fits", box=None)
    models.columns[0].overflow = "fold"
    for name, weights in (named | hardware.SUGGESTED).items():
        precision = machine.precision(weights)
        models.add_row(
            Text(name), precision, byte_size(weights.needs(precision)), "yes" if machine.fits(weights) else "no"
        )
    Console().print(about, "", models)
