"""`peekchat serve`: the page and the routes, on one port."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from cli.assembly import Services
from cli.flags import with_settings
from messages.errors import BadInput
from settings.server import ServerSettings
from turns import zero_gpu
from turns.catalogue import Catalogue, open_local

_MAX_EVENTS = 1000
"""Gradio streams 40 at once by default, and under ZeroGPU lets one wait."""


@dataclass(frozen=True, slots=True)
class Launched:
    """Where a launched server can be reached, and the way to end it while its process goes on."""

    local: str
    shared: str | None
    history: str
    """Gives a browser all of this machine's conversations."""
    stop: Callable[[], None]


def launch(app: Services) -> Launched:
    """Starts serving in the background. Gradio is imported here, so that the other commands start without it."""
    from starlette.middleware import Middleware

    from api.refusals import refuse_key
    from cli.routes import routes
    from ui import page
    from ui.ask_endpoint import AskEndpoint
    from ui.language.page import Languages
    from ui.panels import Panels
    from ui.rendering import render
    from web import passwords
    from web.cookies import Cookies
    from web.gradio_gate import GradioGate
    from web.keys import Keys
    from web.origins import Origins
    from web.prefix import Prefix
    from web.visitors import Visitors

    settings = app.settings
    cookies = Cookies(settings)
    if settings.auth_file and not passwords.read(settings.auth_file.expanduser()):
        raise BadInput(f"{settings.auth_file} has no users. Add one with `peekchat add-user`.")
    panels = Panels()
    blocks = page.build(panels, settings, app.demo, app.catalogue, app.models, app.branches)
    ask = AskEndpoint(settings, app.workers, app.uploads, app.questions)
    middleware = [
        Middleware(Prefix, settings),
        Middleware(Origins, settings),
        Middleware(Keys, settings, refuse_key),
        Middleware(Languages, panels.rendered),
        Middleware(Visitors, settings, cookies, app.presence, partial(render, "login")),
        Middleware(GradioGate, ask.add_to(blocks)),
    ]
    blocks.queue(max_size=_MAX_EVENTS)
    try:
        _, local, shared = blocks.launch(
            server_name=f"[{settings.host}]" if ":" in settings.host else settings.host,
            server_port=settings.port,
            root_path=settings.public_url or None,
            app_kwargs={"routes": [*routes(app), *ask.routes], "middleware": middleware, "openapi_url": None},
            prevent_thread_lock=True,
            quiet=True,
            share=settings.share,
            max_threads=_MAX_EVENTS,
            ssr_mode=False,  # with it, Node answers our routes with the page
            run_history=False,  # it would copy messages into the browser's storage
            enable_monitoring=False,
            **page.appearance(),
        )
    except OSError as error:
        where = f"{settings.host}:{settings.port or '7860 and up'}"
        raise BadInput(f"Cannot listen on {where}. It may be in use; choose another --port or --host.") from error
    app.janitor.start()

    def stop() -> None:
        app.janitor.stop()
        blocks.close(verbose=False)

    return Launched(local, shared, f"{local}?key={cookies.machine_key}", stop)


def _services(settings: ServerSettings) -> Services:
    if not settings.on_zero_gpu:
        return Services(settings, Catalogue(settings, open_local))
    app = Services(settings, Catalogue(zero_gpu.model_settings(settings), zero_gpu.borrowing(open_local)))
    app.models.load_all()
    return app


@with_settings("Model", "Remote", "Reply", "Drawing", "Media", "Limits", "Server", "Hosting", "Demo")
def serve(settings: ServerSettings) -> None:
    """Serve the chat page and the API."""
    for layer in ("chat", "turns", "backends"):
        logging.getLogger(layer).setLevel(logging.INFO)
    ended = threading.Event()
    app = _services(settings)
    addresses = launch(app)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ended.set())
    app.models.select(None)
    threading.Thread(target=app.models.follow_engine, args=(ended,), name="engine state", daemon=True).start()
    print(f"peekchat is at {f'{settings.public_url}/' if settings.public_url else addresses.local}")
    if settings.share:
        print(
            f"Its share link is {addresses.shared}"
            if addresses.shared
            else "No share link could be made, so it is only local."
        )
    if settings.is_private:
        print(f"For all of this machine's history, in any browser: {addresses.history}")
    sys.stdout.flush()
    while not ended.wait(0.5):  # Windows delivers Ctrl-C only between waits
        pass
    app.close()
    # Everything is saved. A download or a load cannot be broken off, and must not hold up the exit.
    leaving = threading.Timer(3, os._exit, [0])
    leaving.daemon = True
    leaving.start()
