"""The settings of a running peekchat, which only its operator chooses."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import platformdirs
from pydantic import field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from media.limits import Limits
from media.views import MAX_FRAMES
from messages.errors import BadInput
from messages.options import ENCODER, WHISPER, Options
from messages.parts import View
from settings.option import option
from settings.reply import ReplySettings

_LIMITS = Limits()
SPACE_STORAGE = Path("/data")
"""Where a Space's lasting storage is mounted, if it has any."""
HOSTED: dict[str, Any] = {
    **{"max_file_mb": 50, "max_megapixels": 100, "max_duration": 600, "max_pages": 200, "max_files": 12},
    **{"max_archive_mb": 200, "storage_mb": 200, "total_storage_mb": 10_000, "max_reply_tokens": 4096},
    **{"turns_per_minute": 12, "total_turns_per_minute": 240, "max_queue": 32, "expire_hours": 72, "grace_seconds": 30},
}
"""The defaults of a server that others can reach."""
NO_EXAMPLES = "off"
_MAX_TITLE = 100


class ServerSettings(BaseSettings):
    """The models, limits and addresses of a server, or of one command."""

    model_config = SettingsConfigDict(env_prefix="PEEKCHAT_", env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    model: Annotated[list[str], NoDecode] = option(
        "Model", [], "Hub id (with an optional @revision) or folder. Repeat it to offer several; the first is loaded."
    )
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8", "nf4"] = option(
        "Model", "auto", "auto is int8 on an x86 CPU, and on a GPU 16 bits, or nf4 if those leave too little context."
    )
    device: str = option("Model", "auto", "auto, cpu, cuda (all GPUs), cuda:N or mps.")
    threads: int | None = option(
        "Model", None, "CPU threads. By default the cores that it may really use.", ge=1, le=1024
    )
    decoding: Literal["auto", "graph", "eager"] = option(
        "Model",
        "auto",
        "auto is CUDA graphs on a GPU and a fused step on a CPU, which check several guessed tokens at once. "
        "eager is transformers' own loop.",
    )
    compile: bool = option("Model", False, "Compile the graph's step too. It takes minutes, so it suits a server.")
    memory_mb: float | None = option(
        "Model", None, "The most memory to plan for on each device. By default what is free; 48000 on ZeroGPU.", gt=0
    )
    context: int | None = option(
        "Model", None, "Context in tokens. By default what the memory holds, up to the model's own and 32768.", ge=64
    )
    cache_mb: float | None = option(
        "Model", None, "Memory for cached pictures and chats. The latest chat is kept anyway, unless this is 0.", ge=0
    )
    whisper: str = option("Model", WHISPER, "The checkpoint that transcribes recordings and soundtracks, or off.")
    encoder: str = option(
        "Model", ENCODER, "The SigLIP or CLIP checkpoint that searches frames, scans and figures, or off."
    )

    remote: str = option("Remote", "", "An OpenAI-compatible engine whose models to use, such as http://gpu:8000/v1.")
    remote_key: str = option("Remote", "", "The engine's API key.", repr=False)
    remote_concurrency: int = option("Remote", 16, "Requests that the engine is given at once.", ge=1, le=512)
    remote_timeout: float = option("Remote", 300, "Seconds of silence before the engine is given up on.", gt=0)

    default_reply: ReplySettings = ReplySettings()
    """What a reply is made with, where its caller chooses nothing else."""

    max_pixels: int | None = option("Media", None, "The most pixels of one picture or frame.", ge=1024)
    frames: int | None = option(
        "Media", None, "Frames per video. By default what the budget holds.", ge=1, le=MAX_FRAMES
    )
    media_tokens: int | None = option(
        "Media", None, "Token budget of one video, PDF, recording or text file. By default set by the context.", ge=64
    )

    max_file_mb: float = option("Limits", _LIMITS.file_mb, "Largest file.", gt=0)
    max_megapixels: float = option("Limits", _LIMITS.megapixels, "Largest picture or frame.", gt=0)
    max_duration: float = option("Limits", _LIMITS.duration, "Longest video or sound, in seconds.", gt=0)
    max_pages: int = option("Limits", _LIMITS.pages, "Most pages in a document.", ge=1)
    max_files: int = option("Limits", _LIMITS.files, "Most files in one message.", ge=1)

    max_archive_mb: float = option("Limits", 20_000, "Largest archive to import, unpacked.", gt=0)

    host: str = option("Server", "127.0.0.1", "The address to listen on. On a Space, 0.0.0.0.")
    port: int | None = option("Server", None, "By default the first free one from 7860.", ge=1, le=65535)
    data_dir: Path | None = option("Server", None, "Where conversations are kept. By default your user data folder.")
    public_url: str = option("Server", "", "The address that visitors use, when a reverse proxy is in front.")
    api_key: str = option("Server", "", "Guards /v1, which is off without one when others can reach it.", repr=False)
    media_host: Annotated[list[str], NoDecode] = option(
        "Server", [], "A host, or host:port, that /v1 and a hosted page may fetch files from. Repeat it for several."
    )
    max_request_mb: float = option("Server", 200, "Largest /v1 request, with the files that it names.", gt=0)

    share: bool = option("Hosting", False, "Also serve at a public gradio.live address, for up to a week.")
    auth_file: Path | None = option("Hosting", None, "Requires a login. `peekchat add-user` writes this file.")
    storage_mb: float = option("Hosting", 0, "Files and text that one visitor may keep. 0 is no limit.", ge=0)
    total_storage_mb: float = option("Hosting", 0, "The same for all visitors together.", ge=0)
    max_reply_tokens: int = option("Hosting", 0, "The longest reply that a visitor may ask for. 0 is no limit.", ge=0)
    turns_per_minute: int = option(
        "Hosting", 0, "For one visitor, who may also have only two at once. 0 is no limit.", ge=0
    )
    total_turns_per_minute: int = option("Hosting", 0, "For all visitors together.", ge=0)
    max_queue: int = option("Hosting", 256, "Turns that may wait for a model, API calls included.", ge=0)
    expire_hours: float = option(
        "Hosting", 0, "An anonymous conversation's life after its last message. 0 is for ever.", ge=0, le=1e5
    )
    grace_seconds: float = option(
        "Hosting", 0, "How long a reply goes on after its page has gone. 0 is to its end.", ge=0
    )

    title: str = option("Demo", "", "The name of the page, in place of peekchat's.")
    description: Path | None = option("Demo", None, "A Markdown file to show under the title.")
    examples: str = option("Demo", "", "A folder of files, with any prompts beside them, to offer as examples; or off.")
    lock_system: bool = option("Demo", False, "Refuse any system prompt but --system, on the page and in the API.")
    chat_only: bool = option("Demo", False, "Hide the Batch and Live tabs, and shut their routes.")
    feedback: bool = option("Demo", True, "Offer thumbs on each reply. --no-feedback takes them away.")

    @field_validator("title")
    @classmethod
    def _check_title(cls, value: str) -> str:
        title = " ".join(value.split())
        if len(title) > _MAX_TITLE:
            raise ValueError(f"it should have at most {_MAX_TITLE} characters")
        if re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", title):
            raise ValueError("it should have only printable characters")
        return title

    @field_validator("remote", "public_url")
    @classmethod
    def _check_url(cls, value: str) -> str:
        parts = urlsplit(value)
        if value and not (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            raise ValueError("it should start with http:// or https:// and a host")
        return value.rstrip("/")

    @field_validator("model", "media_host", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value

    @property
    def data_folder(self) -> Path:
        if not self.data_dir and on_a_space() and os.access(SPACE_STORAGE, os.W_OK):
            return SPACE_STORAGE / "peekchat"
        return self.data_dir.expanduser() if self.data_dir else platformdirs.user_data_path("peekchat", appauthor=False)

    @property
    def is_private(self) -> bool:
        """Whether only this machine's user can reach the page."""
        is_exposed = self.share or self.auth_file or self.public_url or on_a_space()
        return self.host in ("127.0.0.1", "localhost", "::1") and not is_exposed

    @property
    def page_name(self) -> str:
        return self.title or "peekchat"

    @property
    def on_zero_gpu(self) -> bool:
        return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")

    @property
    def removes_expired(self) -> bool:
        """A hosted server with expiry off keeps what it has. A private one keeps the promise made to past guests."""
        return bool(self.expire_hours) or self.is_private

    def for_serving(self) -> "ServerSettings":
        """Returns these settings, on a hosted server with its stricter defaults for the options not given."""
        served = self if self.is_private else self.with_hosted_limits()
        return served._with_defaults({"host": "0.0.0.0"} if on_a_space() else {})

    def with_hosted_limits(self) -> "ServerSettings":
        """Returns these settings with a hosted server's defaults. The operator's own reply length is always allowed."""
        max_reply_tokens = max(HOSTED["max_reply_tokens"], self.default_reply.max_tokens or 0)
        return self._with_defaults(HOSTED | {"max_reply_tokens": max_reply_tokens})

    def _with_defaults(self, defaults: dict[str, Any]) -> "ServerSettings":
        not_given = {name: value for name, value in defaults.items() if name not in self.model_fields_set}
        return self.model_copy(update=not_given)

    @property
    def limits(self) -> Limits:
        return Limits(self.max_file_mb, self.max_megapixels, self.max_duration, self.max_pages, self.max_files)

    @property
    def view(self) -> View:
        """The view of a file whose sender chooses nothing."""
        return View(detail=self.default_reply.detail, max_pixels=self.max_pixels, frames=self.frames)

    def with_schema(self, json_schema: str) -> "ServerSettings":
        reply = self.default_reply.model_copy(update={"json_schema": json_schema})
        return self.model_copy(update={"default_reply": reply})

    def view_for(self, reply: ReplySettings) -> View:
        return replace(self.view, detail=reply.detail)

    @property
    def locked(self) -> dict[str, str]:
        """The reply settings that only the operator chooses, with their values."""
        return {"system": self.default_reply.system} if self.lock_system else {}

    def allows_system(self, system: str) -> bool:
        """Whether a visitor or an API caller may have this system prompt."""
        return not self.lock_system or system.split() == self.default_reply.system.split()

    def check_system(self, system: str, advice: str = "") -> None:
        """Raises unless the system prompt is allowed. `advice` says what to do instead."""
        if not self.allows_system(system):
            raise BadInput(f"The system prompt is locked on this server, so yours cannot be used. {advice}".strip())

    def visitors_options(self, reply: ReplySettings) -> Options:
        """Returns a visitor's settings as a backend takes them, held to the operator's longest reply."""
        limit = self.max_reply_tokens or None
        if limit and (reply.max_tokens or 0) > limit:
            raise BadInput(f"The reply length here is at most {limit:,} tokens. Lower it in the settings.")
        return replace(reply.options, max_default_tokens=limit)


def on_a_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))
