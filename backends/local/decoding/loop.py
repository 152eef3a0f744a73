"""The decode loop that `generate` runs in place of its own. The prefill still goes the ordinary way."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import torch
from torch import Tensor

from backends.local.decoding.streaming import Stopped

Step = Callable[[Tensor, int], Tensor]
"""Feeds tokens of shape (1, count) after so many earlier ones, and forgets any that were fed past those.

It returns a row of fp32 logits for each token, or only for the first if it has no room for more.
"""

Drafter = Callable[[Tensor, int], list[int]]
"""From all ids so far, guesses at most so many of the next."""


class Unfit(Exception):
    """The model is not one that this way of decoding can run."""


class Decoder(Protocol):
    """A faster way than the stock loop to take tokens through the language model."""

    width: int
    """The most tokens that a step takes. With 1, nothing is drafted."""

    @property
    def label(self) -> str:
        """The decoder's name, as the user is told it."""

    def steps(self, cache: Any, length: int, position: int) -> AbstractContextManager[Step]:
        """Gives a step that continues after `length` cached tokens. On exit, `cache` has all that it remembers.

        `position` is the next token's rotary position, which pictures can make smaller than `length`.
        """

    def release(self) -> None:
        """Frees its buffers, until it needs them again."""


def loop(decoder: Decoder, streamer: Any, drafter: Drafter) -> Callable[..., Tensor]:
    """Makes the `custom_generate` function that decodes with `decoder`.

    A step also feeds the drafter's guesses, to have their logits ready. Every token is still chosen as it would be
    without, and a guess is only used once it has been chosen. So no logits processor ever has to take anything back.

    It needs the `streamer` because `generate` gives that the prompt, but does not hand it to a custom loop.
    """

    def decode(
        model: Any,
        input_ids: Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **inputs: Any,
    ) -> Tensor:
        length = input_ids.shape[1]
        positions = inputs.get("position_ids")
        position = length if positions is None else int(positions[..., -1].flatten()[-1]) + 1
        prefilled = model._prefill(input_ids, generation_config, inputs)  # private in transformers
        logits = prefilled.logits[:, -1].to(input_ids.device, torch.float32)
        ahead: list[tuple[int, Tensor]] = []  # each guess that has been fed, with the logits that follow it
        with decoder.steps(prefilled.cache, length, position) as step:
            while True:
                scores = logits_processor(input_ids, logits)
                token = scores.softmax(-1).multinomial(1) if generation_config.do_sample else scores.argmax(-1, True)
                input_ids = torch.cat([input_ids, token], dim=1)
                streamer.put(token[0].cpu())
                if stopping_criteria(input_ids, scores).item():
                    streamer.end()
                    return input_ids
                if streamer.stopped.is_set():  # no layer's hook runs inside a step
                    raise Stopped
                if ahead and ahead[0][0] == token.item():
                    _, logits = ahead.pop(0)
                    continue
                room = min(decoder.width, generation_config.max_length - input_ids.shape[1]) - 1
                guesses = drafter(input_ids, room) if room > 0 else []
                tokens = torch.cat([token, token.new_tensor([guesses])], dim=1) if guesses else token
                logits, *later = step(tokens, input_ids.shape[1] - 1).split(1)
                ahead = list(zip(guesses, later, strict=False))

    return decode
