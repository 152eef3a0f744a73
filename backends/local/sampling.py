"""Turns Options into the arguments of `generate`: sampling, the thinking budget and log-probabilities."""

from typing import Any

import torch
from transformers import LogitsProcessorList, RepetitionPenaltyLogitsProcessor

from backends.local.family import Family
from backends.local.prompt import Prompt
from backends.local.streaming import ReplyStreamer
from messages.events import Logprobs
from messages.options import REPLY_TOKENS, Options
from prompts.reasoning import CLOSE, OPEN, opens_reasoning

_WRAP_UP = "\n\nI am short of time, so I will answer from what I have worked out."
_CLOSING = f"\n{CLOSE}\n\n"
_LEAST_ANSWER = 25


def thinks(family: Family, options: Options) -> bool:
    mode = family.capabilities.thinking
    return not options.prefill and (mode == "always" or (mode == "optional" and options.thinking))


def reply_limit(family: Family, prompt: Prompt, options: Options) -> int:
    wanted = options.max_tokens or REPLY_TOKENS + (options.thinking_budget if thinks(family, options) else 0)
    return min(wanted, family.capabilities.context - len(prompt.ids))


def seed(options: Options) -> None:
    torch.seed() if options.seed is None else torch.manual_seed(options.seed)


class _ThinkingBudget:
    """Once the budget is spent, writes the end of the reasoning for the model, so that it goes on to answer."""

    def __init__(self, family: Family, prompt: Prompt, budget: int, limit: int) -> None:
        self._decode, self._opened = family.text.decode, opens_reasoning(prompt.text)
        room = limit - max(_LEAST_ANSWER, limit // 4)
        self._forced = family.text.encode(_WRAP_UP + _CLOSING)
        if len(self._forced) > room:
            self._forced = family.text.encode(_CLOSING)
        self._budget = max(0 if self._opened else 1, min(budget, room - len(self._forced)))
        self._start: int | None = None

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._start = ids.shape[1] if self._start is None else self._start
        step = ids.shape[1] - self._start - self._budget
        if step == 0:
            text = self._decode(ids[0, self._start :].tolist())
            if CLOSE in text or not (self._opened or text.lstrip().startswith(OPEN)):
                self._forced = []
        if not 0 <= step < len(self._forced):
            return scores
        forced = torch.full_like(scores, -torch.inf)
        forced[0, self._forced[step]] = 0
        return forced


class LogprobRecorder:
    """A step's token is known only once it has been sampled, so each step is reported during the next."""

    def __init__(self, streamer: ReplyStreamer, top: int) -> None:
        self._streamer, self._top = streamer, top
        self._last: torch.Tensor | None = None

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.report(int(ids[0, -1]))
        self._last = scores[0].log_softmax(-1)
        return scores

    def report(self, token: int) -> None:
        if self._last is not None:
            values, indices = self._last.topk(min(self._top, len(self._last)))
            top = tuple(zip(indices.tolist(), values.tolist(), strict=True))
            self._streamer.send(Logprobs(token, float(self._last[token]), top))


def generate_arguments(
    family: Family, defaults: Any, prompt: Prompt, options: Options, recorder: LogprobRecorder | None
) -> dict[str, Any]:
    """`defaults` is the checkpoint's generation config."""
    limit = reply_limit(family, prompt, options)
    # `generate` would run its own penalty first, ahead of the recorder.
    processors = LogitsProcessorList([recorder] if recorder else [])
    if (penalty := options.repetition_penalty or defaults.repetition_penalty or 1) != 1:
        ignored = None if family.penalises_prompt else len(prompt.ids)
        processors.append(RepetitionPenaltyLogitsProcessor(float(penalty), prompt_ignore_length=ignored))
    if thinks(family, options):
        processors.append(_ThinkingBudget(family, prompt, options.thinking_budget, limit))
    arguments = {"max_new_tokens": limit, "logits_processor": processors, "repetition_penalty": 1.0, "num_beams": 1}
    return arguments | _sampling(defaults, options)


def _sampling(defaults: Any, options: Options) -> dict[str, Any]:
    temperature = options.temperature
    if temperature is None:
        temperature = (defaults.temperature or 1.0) if defaults.do_sample else 0
    if temperature < 1e-4:
        return {"do_sample": False}
    top_k, top_p = defaults.top_k or 0, defaults.top_p or 1.0
    if options.temperature is not None and (top_k == 1 or top_p < 0.01):
        top_k, top_p = 0, 1.0  # Qwen2-VL is greedy by way of these, under which a temperature would do nothing
    return {"do_sample": True, "temperature": float(temperature), "top_k": top_k, "top_p": options.top_p or top_p}
