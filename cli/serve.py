"""`peekchat serve`: the page and the routes, on one port."""

import logging
import signal
import threading

from chat.models import Models
from chat.service import Chat
from cli.flags import with_settings
from messages.errors import BadInput
from settings import Settings


def launch(chat: Chat) -> str:
    """Starts serving in the background, and returns the page's address."""
    from starlette.middleware import Middleware

    from api import health, media
    from api.openai import routes as openai
    from api.origins import Origins
    from api.visitors import Visitors, owner_of
    from ui import page

    settings = chat.settings
    try:
        _, address, _ = page.build(chat, owner_of).launch(
            server_name=f"[{settings.host}]" if ":" in settings.host else settings.host,
            server_port=settings.port,
            app_kwargs={
                "routes": [
                    *health.routes(chat.models),
                    *media.routes(chat),
                    *openai.routes(chat),
                    *page.routes(chat, owner_of),
                ],
                "middleware": [Middleware(Origins, settings), Middleware(Visitors)],
                "openapi_url": None,
            },
            prevent_thread_lock=True,
            quiet=True,
            share=False,
            ssr_mode=False,  # with it, Node answers our routes with the page
            run_history=False,  # it would copy messages into the browser's storage
            enable_monitoring=False,
            footer_links=[],
            max_file_size=1,  # files come by our own route, so Gradio's is as good as shut
            **page.appearance(),
        )
    except OSError as error:
        where = f"{settings.host}:{settings.port or '7860 and up'}"
        raise BadInput(f"Cannot listen on {where}. It may be in use; choose another --port or --host.") from error
    return str(address)


@with_settings("Model", "Remote", "Reply", "Drawing", "Media", "Limits", "Server")
def serve(settings: Settings) -> None:
    """Serve the chat page and the OpenAI API."""
    for layer in ("chat", "backends"):
        logging.getLogger(layer).setLevel(logging.INFO)
    chat = Chat(settings, Models(settings))
    address = launch(chat)
    chat.models.select(None)
    print(f"peekchat is at {address}", flush=True)
    ended = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ended.set())
    while not ended.wait(0.5):  # Windows delivers Ctrl-C only between waits
        pass
    chat.close()
