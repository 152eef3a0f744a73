"""Runs a checkpoint through our backend, and through stock transformers as the oracle."""

import json
import shutil
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from unittest.mock import patch

import torch
import transformers as tf
from PIL import Image

from backends.local.backend import LocalBackend
from backends.local.loading.preflight import LocalSettings
from messages.events import Logprobs
from messages.options import Options
from messages.parts import Text
from messages.reply import Reply

STEPS = 3
EVERY_LOGPROB = Options(max_tokens=STEPS, temperature=0, repetition_penalty=1, top_logprobs=10**9)


def opened(folder, **settings):
    return LocalBackend(str(folder), LocalSettings(**{"device": "cpu", "precision": "fp32"} | settings))


def loaded(folder, **settings):
    backend = opened(folder, **settings)
    backend.fetch(lambda progress: None)
    backend.load(lambda progress: None)
    return backend


@dataclass
class Answer:
    reply: Reply
    tokens: list
    logprobs: torch.Tensor
    """(steps, vocabulary): the logits, less a constant per step."""


def answer(backend, messages, **options):
    events = list(backend.stream(messages, replace(EVERY_LOGPROB, **options)))
    reply = reduce(Reply.after, events, Reply())
    assert reply.status in ("stop", "length"), reply.error
    steps = [event for event in events if isinstance(event, Logprobs)]
    rows = [[one.logprob for one in sorted(step.top)] for step in steps]
    return Answer(reply, [step.token.id for step in steps], torch.tensor(rows))


def uncached(backend, messages, **options):
    backend.runner.forget()
    found = answer(backend, messages, **options)
    assert found.reply.usage.cached_tokens == 0
    return found


def assert_same_logits(got, want, tolerance=2e-4):
    steps = min(len(got), len(want))  # the two may know different stop tokens
    assert steps > 0
    torch.testing.assert_close(got[:steps], want[:steps], atol=tolerance, rtol=0)


class Stock:
    """The model card's recipe."""

    def __init__(self, folder):
        kind = tf.AutoConfig.from_pretrained(folder).model_type
        named = {
            "qwen2_5_omni": tf.Qwen2_5OmniThinkerForConditionalGeneration,
            "qwen2_audio": tf.Qwen2AudioForConditionalGeneration,
        }
        self.model = named.get(kind, tf.AutoModelForImageTextToText).from_pretrained(folder, dtype=torch.float32)
        self.processor = tf.AutoProcessor.from_pretrained(folder)

    def inputs(self, messages, stand_ins=None, **processor_kwargs):
        """`stand_ins` gives the template part for an attachment that is not a picture."""

        def content(part):
            if isinstance(part, Text):
                return {"type": "text", "text": part.text}
            return (stand_ins or {}).get(part) or {"type": "image", "image": Image.open(part.attachment.path)}

        native = [{"role": one.role, "content": list(map(content, one.parts))} for one in messages]
        return self.processor.apply_chat_template(
            native,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            enable_thinking=False,
            processor_kwargs=processor_kwargs,
        )

    def logprobs(self, inputs, **options):
        output = self.model.generate(
            **inputs, **options, max_new_tokens=STEPS, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        return torch.cat(output.logits).log_softmax(-1)


def divergence(backend, stock, messages, steps, **processor_kwargs):
    """The mean KL divergence of our distributions from stock fp32's, along our own greedy reply."""
    got, inputs = answer(backend, messages, max_tokens=steps), stock.inputs(messages, **processor_kwargs)
    assert inputs["input_ids"].shape[1] == got.reply.usage.prompt_tokens
    ids = torch.cat([inputs["input_ids"], torch.tensor([got.tokens[:-1]], dtype=torch.long)], 1)
    with torch.inference_mode():
        logits = stock.model(
            **dict(inputs) | {"input_ids": ids, "attention_mask": None}, logits_to_keep=len(got.tokens)
        ).logits
    want = logits[0].log_softmax(-1)
    return float((want.exp() * (want - got.logprobs)).sum(-1).mean())


@contextmanager
def scripted(backend, tokens):
    """Makes the real `generate` write these tokens, by raising their logits as each forward pass ends."""
    streamer = None
    generate = backend.family.generate

    def noting(model, **arguments):
        nonlocal streamer
        streamer = arguments["streamer"]
        generate(model, **arguments)

    def steer(module, inputs, logits):
        if streamer is not None:
            rows = logits if logits.dim() == 2 else [logits]  # a step that checks guesses has a row for each
            for row, token in zip(rows, tokens[len(streamer.generated) :], strict=False):
                row[..., token] += 1000

    hook = backend.runner.model.get_output_embeddings().register_forward_hook(steer)
    backend.family.generate = noting
    try:
        yield
    finally:
        hook.remove()
        del backend.family.generate


@contextmanager
def counting_steps(backend):
    """Gives a list that gets the count of tokens in each step of the fast decoder."""
    fed, decoder = [], backend.runner.decoder

    @contextmanager
    def steps(*arguments):
        with type(decoder).steps(decoder, *arguments) as step:
            yield lambda tokens, start: fed.append(tokens.shape[1]) or step(tokens, start)

    with patch.object(decoder, "steps", steps) if decoder else nullcontext():
        yield fed


def changed_copy(source, target, **config):
    """A copy of a checkpoint, with these entries of its config.json replaced."""
    folder = shutil.copytree(source, target)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    return folder
