"""Runs a model in a thread of its own and hands on what it makes. Closing the stream stops the thread."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import TextIteratorStreamer

from backends.local.devices.hardware import check_gpus, fatal_error, is_out_of_memory, release_memory
from backends.local.inputs.tokens import Tokens
from messages.errors import ModelError, PeekError, first_line
from messages.events import Event, Failed, Logprobs, TextDelta, Timings, Token, Usage, UsageUpdate
from messages.options import Options
from prompts.reasoning import ReasoningSplitter
from prompts.stops import StopStrings

log = logging.getLogger(__name__)

_HEARTBEAT = 0.2
_CONTEXT_TOKENS = 4


class Stopped(BaseException):
    """Breaks off the model's forward pass. It is not an Exception, so that no library's fallback catches it."""


class NotFinite(ModelError):
    """The model's logits hold NaN or infinity."""


def require_finite(logits: torch.Tensor) -> torch.Tensor:
    """Returns the logits, or raises if no token can be drawn from them.

    On a GPU, trying to draw one would be a failed assert, which ends CUDA for everyone.
    """
    if not logits.max().isfinite():  # the maximum is NaN if any is, and minus infinity if every token is ruled out
        raise NotFinite(
            "The model's numbers overflowed, so it has no next token. That happens in fp16 and with damaged weights. "
            "Try less detail; whoever runs it can try --precision bf16 or fp32."
        )
    return logits


class ReplyStreamer(TextIteratorStreamer):  # type: ignore[misc]
    """Turns the tokens from `generate` into our events, and queues them for the reader's thread.

    It decodes token by token, where the stock class waits for a space.
    """

    def __init__(
        self, tokens: Tokens, splitter: ReasoningSplitter, stops: set[int], prompt_tokens: int, options: Options
    ) -> None:
        super().__init__(tokens.tokenizer, skip_prompt=True, timeout=_HEARTBEAT)
        self.generated: list[int] = []
        self.cached_tokens = 0
        self.stopped = threading.Event()
        self.stop_strings = StopStrings(options.stop)
        self._top = options.top_logprobs
        self._logprobs: deque[torch.Tensor] = deque()
        """Steps whose token has not come yet. On an Apple GPU, `generate` hands a token over one step late."""
        self._tokens, self._splitter, self._prompt_tokens = tokens, splitter, prompt_tokens
        self._hidden = tokens.hidden | stops
        self._awaits_prompt = True
        # Some tokenizers decode a token differently at the start of a text, so the ones before it come along.
        self._shown: list[int] = []
        self._pending: list[int] = []
        self._began = time.perf_counter()
        self._first_token_at = 0.0
        self._last_token_at = 0.0

    def send(self, event: Event) -> None:
        self.text_queue.put(event)

    def show(self, ids: set[int]) -> None:
        """Keeps these special tokens in the text."""
        self._hidden -= ids

    def note_logits(self, ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """A logits processor that records the step's log-probabilities. It has to run before any other."""
        self._logprobs.append(logits[0].log_softmax(-1))
        return logits

    def has_ended(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """A stopping criterion that is true once the text has reached a stop string."""
        return torch.full((1,), self.stop_strings.reached, device=ids.device)

    def put(self, value: torch.Tensor) -> None:
        """Takes ids from `generate`: first the whole prompt, and then each new token."""
        ids = value.flatten().tolist()
        visible = [index for index in ids if index not in self._hidden]
        if self._awaits_prompt:
            self._awaits_prompt = False
            self._shown = visible[-_CONTEXT_TOKENS:]
            return
        if self.stop_strings.reached:  # the stock loop asks whether to stop before it hands over the token
            return
        self._last_token_at = time.perf_counter()
        self._first_token_at = self._first_token_at or self._last_token_at
        self.generated += ids
        if self._logprobs and self._top is not None:
            logprobs = self._logprobs.popleft()
            values, indices = logprobs.topk(min(self._top, len(logprobs)))
            top = tuple(map(self._token, indices.tolist(), values.tolist()))
            self.send(Logprobs(self._token(ids[0], float(logprobs[ids[0]])), top, bool(visible)))
        self._pending += visible
        if self._pending:
            text = self._pending_text()
            if not text.endswith("\ufffd"):  # otherwise the rest of a character is still to come
                self._shown = self._pending
                self._pending = []
                self.on_finalized_text(text)
        self.send(self.usage_update())

    def end(self) -> None:
        self.on_finalized_text(self._pending_text(), stream_end=True)
        self._pending = []

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        """Sends decoded text on as reasoning or as reply text, up to any stop string."""
        deltas = self._splitter.feed(text)
        if stream_end:
            deltas += self._splitter.end()
        for delta in deltas:
            if not isinstance(delta, TextDelta):
                self.send(delta)
            elif passed := self.stop_strings.feed(delta.text):
                self.send(TextDelta(passed))
        if stream_end and (held := self.stop_strings.end()):
            self.send(TextDelta(held))

    def _token(self, index: int, logprob: float) -> Token:
        return Token(index, logprob, self._tokens.spelling(index))

    def _pending_text(self) -> str:
        """Decodes the tokens that have not been sent yet, as they read after those that have."""
        return self._tokens.decode(self._shown + self._pending)[len(self._tokens.decode(self._shown)) :]

    def usage_update(self) -> UsageUpdate:
        count = len(self.generated)
        decode_seconds = self._last_token_at - self._first_token_at
        usage = Usage(self._prompt_tokens, self.cached_tokens, count)
        return UsageUpdate(usage, Timings.of(self._began, self._first_token_at, count, decode_seconds))


@contextmanager
def stoppable(model: Any, stopped: threading.Event) -> Iterator[None]:
    """Makes the model raise Stopped at its next layer once the flag is set, even in a tower or a prefill."""

    def check(*_: object) -> None:
        if not torch.compiler.is_compiling() and stopped.is_set():
            raise Stopped

    stacks = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    hooks = [layer.register_forward_pre_hook(check) for stack in stacks for layer in stack]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


def run_threaded(
    name: str, model: Any, streamer: ReplyStreamer, work: Callable[[], Event], on_out_of_memory: Callable[[], None]
) -> Generator[Event, None, None]:
    """Runs `work` in a thread and yields the streamer's events. Closing the stream stops the thread.

    `work` returns the last event. `on_out_of_memory` empties the caches, and is also called after NaN has got in.
    """

    def run() -> None:
        is_spoilt = False
        try:
            with torch.inference_mode(), stoppable(model, streamer.stopped):
                streamer.send(work())
        except Stopped:
            pass
        except Exception as error:  # whatever it is, the reader must hear of it or it would wait for ever
            is_spoilt = is_out_of_memory(error) or isinstance(error, NotFinite)
            message = _explain(name, error)
            cause = error.cause if isinstance(error, PeekError) else "failure"
            check_gpus()
            streamer.end()
            streamer.send(Failed(fatal_error() or message, cause))
        finally:
            streamer.text_queue.put(streamer.stop_signal)
        if is_spoilt:
            on_out_of_memory()
            release_memory()  # only now has the traceback let go of the tensors

    thread = threading.Thread(target=run, name="generate")
    thread.start()
    try:
        while True:
            try:
                yield next(streamer)
            except queue.Empty:
                yield streamer.usage_update()
            except StopIteration:
                return
    finally:
        streamer.stopped.set()
        thread.join()


def _explain(name: str, error: Exception) -> str:
    """Puts a failure into words for the user. An unexpected one is also logged with its traceback."""
    if isinstance(error, PeekError):
        return str(error)
    if is_out_of_memory(error):
        return (
            f"{name} ran out of memory. Lower the detail, send fewer frames or start a new chat; "
            "or use a smaller model or --precision nf4."
        )
    log.error("%s failed", name, exc_info=error)
    return f"{name} failed: {first_line(error)}"
