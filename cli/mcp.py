"""`peekchat mcp`: serves the tools to an agent, over stdin and stdout."""

import os
import signal
import sys
import threading
from importlib import metadata
from typing import TYPE_CHECKING

from cli.assembly import TurnServices, turn_services
from cli.flags import with_settings
from cli.one_model import warn_of_other_models
from messages.errors import BadInput
from settings.server import ServerSettings

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer


def server_for(settings: ServerSettings, services: TurnServices) -> "MCPServer[None]":
    from api.mcp.server import build
    from api.mcp.tools import Tools

    tools = Tools(settings, services.catalogue, services.runner, services.files, services.whole_file)
    return build(settings, tools)


def _check_sdk() -> None:
    """Raises BadInput unless the SDK is installed in a version that has our server's class."""
    try:
        version = metadata.version("mcp")
    except metadata.PackageNotFoundError:
        version = ""
    if not version.startswith("2."):
        found = f"version {version} is installed" if version else "it is not installed"
        raise BadInput(f"peekchat mcp needs version 2 of the MCP SDK, and {found}. Run: pip install 'mcp>=2.4,<3'")


@with_settings("Model", "Remote", "Reply", "Media", "Limits", "data_dir")
def mcp(settings: ServerSettings) -> None:
    """Lend sight to an agent: serve the tools ask, find and transcribe over MCP's stdio transport."""
    _check_sdk()
    warn_of_other_models(settings.model)
    if sys.stdin.isatty():
        print("This waits for an MCP client on stdin. Put the command in your agent's settings.", file=sys.stderr)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the SDK would first wait for a line on stdin
    services = turn_services(settings)
    server_for(settings, services).run("stdio")
    services.runner.interrupt_all()
    # The client has gone. A download or a load cannot be broken off, and must not hold up the exit.
    leaving = threading.Timer(1, os._exit, [0])
    leaving.daemon = True
    leaving.start()
