"""Decoding on a GPU, against the stock loop, on a model of Qwen3-VL-8B's size with random weights. Needs no network."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path
from unittest.mock import patch

import torch
import transformers

from backends.local.backend import LocalBackend
from benchmarks import report
from benchmarks.drafts import PASSAGE
from messages.options import Options
from messages.parts import Message
from messages.reply import Reply
from tests.support import tiny
from tests.support.files import assistant, picture, user
from tests.support.running import Stock, loaded, scripted

TOKENS = 128
_8B = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36, "num_attention_heads": 32}
_8B |= {"num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936}


def enlarge(folder: Path) -> None:
    """Only the language model. The tower stays tiny, as decoding does not touch it."""
    config = transformers.AutoConfig.from_pretrained(folder)
    config.text_config.update(_8B)
    config.text_config.rope_parameters["mrope_section"] = [24, 20, 20]
    config.vision_config.out_hidden_size = _8B["hidden_size"]
    (folder / "model.safetensors").unlink()
    with torch.device("cuda"):
        transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    torch.cuda.empty_cache()


def stock_rate(backend: LocalBackend, chat: list[Message]) -> float:
    """The same weights in `generate`'s own loop. cuDNN attention is off, which is stock's best."""
    recipe, model, arrivals = Stock.__new__(Stock), backend.runner.model, []
    recipe.processor = backend.family.processor
    inputs = recipe.inputs(chat).to(model.device, model.dtype)
    streamer = transformers.TextIteratorStreamer(recipe.processor.tokenizer, skip_prompt=True)

    def note(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        arrivals.append(time.perf_counter())
        return scores

    with ThreadPoolExecutor(1) as pool:
        lengths = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS}
        job = pool.submit(
            model.generate, **inputs, **lengths, do_sample=True, top_p=0.9, streamer=streamer, logits_processor=[note]
        )
        job.add_done_callback(lambda done: streamer.end())
        list(streamer)
        job.result()
    return (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])


def reply(backend: LocalBackend, chat: list[Message]) -> Reply:
    options = Options(max_tokens=TOKENS, temperature=1, top_p=0.9, seed=0)
    found = reduce(Reply.after, backend.stream(chat, options), Reply())
    assert not found.error, found.error
    return found


def copying_rate(backend: LocalBackend, width: int) -> float:
    """The rate of a reply that is steered to copy its prompt, as random weights would not. `width` 1 drafts nothing."""
    words = backend.family.codec.encode(PASSAGE)[:TOKENS]
    with scripted(backend, words), patch.object(backend.runner.decoder, "width", width):
        events = backend.stream([user(PASSAGE)], Options(max_tokens=len(words), temperature=0))
        copy = reduce(Reply.after, events, Reply())
    assert copy.usage.completion_tokens == len(words), copy.error
    return copy.timings.tokens_per_second


def copying(backend: LocalBackend) -> list[float | None]:
    """The rate of a copy with drafts, and its ratio to one without. A model that fell back to eager has neither."""
    if not (decoder := backend.runner.decoder):
        return [None, None]
    plain, drafted = (max(copying_rate(backend, width) for _ in range(2)) for width in (1, decoder.width))
    return [drafted, drafted / plain]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="also time --compile, which adds minutes")
    parser.add_argument("--tiny", action="store_true", help="try the benchmark itself, with a tiny model on any device")
    asked = parser.parse_args()
    if not (torch.cuda.is_available() or asked.tiny):
        parser.error("there is no CUDA GPU here")
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else report.machine())
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = tiny.make("qwen3_vl", Path(scratch) / "model"), []
        if not asked.tiny:
            enlarge(folder)
        chat = [user(picture(Path(scratch), (1024, 1024), 0), "What is this?")]
        for precision, compiled in [(one, more) for one in ("bf16", "nf4") for more in sorted({False, asked.compile})]:
            began = time.perf_counter()
            backend = loaded(folder, device="auto", precision=precision, decoding="graph", compile=compiled)
            start_up = time.perf_counter() - began
            stock = max(stock_rate(backend, chat) for _ in range(2))
            if torch.cuda.is_available():
                torch.cuda.reset_peak_memory_stats()
            rate = max(reply(backend, chat).timings.tokens_per_second for _ in range(3))
            follow_up = reply(backend, [*chat, assistant("A pattern."), user("Go on.")]).timings.first_token
            peak = torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_available() else None
            rates = [stock, rate, rate / stock, *copying(backend)]
            rows.append([precision, backend.decoding, *rates, follow_up, peak, start_up])
            backend.unload()
    titles = ["stock, tokens/s", "peekchat", "ratio", "copying", "against no drafts"]
    report.table(["", "path", *titles, "follow-up, s", "peak GB", "start-up, s"], rows)


if __name__ == "__main__":
    main()
