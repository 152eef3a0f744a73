"""What every family that uses the caches promises. A new family needs one row in FAMILIES."""

import shutil
import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import product

import bitsandbytes
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from backends.local import families
from backends.local.caches.kv_cache import capacity_for
from backends.local.cpu import kernels, weights
from backends.local.decoding import graph
from messages.events import Failed, Finished, Progress, TextDelta, UsageUpdate
from messages.options import Options
from tests.support.files import (
    INPUTS,
    assistant,
    media,
    noise,
    pattern,
    picture,
    system,
    user,
    write_sound,
    write_video,
)
from tests.support.running import Stock, answer, assert_same_logits, counting_steps, loaded, scripted, uncached
from tests.support.tools import OFFER, TOOLS, call, called, calling, result


@dataclass(frozen=True)
class Row:
    name: str
    stock: bool = True
    """Whether transformers can run the checkpoint as it is. The Ovis rows have the authors' outputs instead."""
    sees: bool = True
    crops: bool = True
    """Whether the cache can be cut back to any length."""
    adds_pictures: bool = True
    """Whether a new picture leaves the earlier turns cached."""
    graphs: bool = True
    fuses: bool = True
    """Whether its language model is shaped like Llama, so that a CPU runs it in one fused step."""
    has_tools: bool = False
    """Whether its own template writes tools."""
    chats: bool = True
    """Whether it keeps a history. If not, it gets one picture and the words that go with it."""
    is_sibling: bool = False
    """Whether it runs on the code of another row, and so takes only the tests that its own layers could fail."""


FAMILIES = [
    Row("smolvlm"),
    Row("idefics3"),
    Row("ovis2", stock=False),
    Row("ovis2_5", stock=False),
    Row("qwen2_vl"),
    Row("qwen2_5_vl"),
    Row("qwen3_vl", has_tools=True),
    Row("qwen3_vl_moe", fuses=False, has_tools=True),
    Row("qwen3_5", crops=False, fuses=False, has_tools=True),
    Row("qwen3_5_moe", crops=False, fuses=False, has_tools=True),
    Row("qwen2_5_omni"),
    Row("qwen2_audio", sees=False),
    Row("aya_vision", fuses=False),
    Row("llava_interleave"),
    Row("pixtral"),
    Row("mistral3", has_tools=True),
    Row("mllama", adds_pictures=False, graphs=False, fuses=False),
    Row("gemma3", fuses=False),
    Row("janus"),
    Row("gemma4", fuses=False, has_tools=True),
    Row("gemma4_moe", fuses=False, has_tools=True, is_sibling=True),
    Row("gemma4_unified", fuses=False, has_tools=True, is_sibling=True),
    Row("internvl"),
    Row("glm4v", fuses=False, has_tools=True),
    Row("glm4v_moe", fuses=False, has_tools=True, is_sibling=True),
    Row("glm46v", fuses=False, has_tools=True, is_sibling=True),
    Row("lfm2_vl", crops=False, fuses=False),
    Row("paddleocr_vl", fuses=False),
    Row("glm_ocr", fuses=False, is_sibling=True),
    Row("deepseek_ocr2", fuses=False, chats=False),
    Row("got_ocr2", chats=False),
]


def rows(wanted=lambda row: True, *, siblings=False):
    chosen = [row for row in FAMILIES if wanted(row) and (siblings or not row.is_sibling)]
    return pytest.mark.parametrize("row", chosen, ids=lambda row: row.name, scope="module")


def chatting(row):
    return row.chats


@pytest.fixture(scope="module")
def backends():
    return {}


@pytest.fixture
def backend(row, tiny, backends):
    if row.name not in backends:
        backends[row.name] = loaded(tiny(row.name))
    backends[row.name].runner.forget()
    return backends[row.name]


@pytest.fixture
def files(row, tmp_path):
    """Two attachments of one size, and one of another."""
    if row.sees:
        return [picture(tmp_path, size, seed) for seed, size in enumerate([(320, 240), (320, 240), (400, 700)])]
    lengths = enumerate([1, 1, 2.5])
    return [media(write_sound(tmp_path / f"{seed}.wav", noise(seconds, seed))) for seed, seconds in lengths]


def test_every_family_has_a_row(tiny):
    from backends.local.checkpoint import find

    covered = {find(str(tiny(row.name))).model_type for row in FAMILIES}
    assert covered == {name for name, family in families.known().items() if family.cached}


@rows(lambda row: row.stock and row.chats, siblings=True)
def test_interleaved_turns_give_the_ids_and_logits_of_the_stock_recipe(row, backend, files, tiny):
    one, two, three = (replace(part, view=replace(part.view, detail="high")) for part in files)
    chat = [
        user("Hello."),
        assistant("Hi."),
        user(one, "What is this?"),
        assistant("A pattern."),
        user("Is", two, "like", three, "?"),
        assistant("No."),
        user("Why not?"),
    ]
    sounds = (
        {}
        if row.sees
        else {
            part: {"type": "audio", "audio": noise(part.attachment.duration, seed)}
            for seed, part in enumerate([one, two, three])
        }
    )
    stock = Stock(tiny(row.name))
    for length in (1, 3, 5, 7):  # each turn runs on the cache that the one before left
        inputs = stock.inputs(chat[:length], sounds)
        assert backend.render(chat[:length], Options()).input_ids == inputs["input_ids"][0].tolist()
        assert_same_logits(answer(backend, chat[:length]).logprobs, stock.logprobs(inputs))


@rows(lambda row: not row.chats)
@pytest.mark.parametrize("size", [(320, 240), (1500, 800)])
def test_one_picture_gives_the_ids_and_logits_of_the_stock_recipe_and_a_retry_is_cached(
    row, backend, tiny, tmp_path, size
):
    part, stock, prompt = (
        picture(tmp_path, size, 0, detail="high"),
        Stock(tiny(row.name)),
        backend.capabilities.ocr.page,
    )
    recipe = {"format": True} if row.name == "got_ocr2" else {"text": f"<image>\n{prompt}"}
    inputs = stock.processor(images=Image.open(part.attachment.path), **recipe, return_tensors="pt")
    assert backend.render([user(part, prompt)], Options()).input_ids == inputs["input_ids"][0].tolist()
    first, retried = (answer(backend, [user(part, prompt)]) for _ in range(2))
    assert retried.reply.usage.cached_tokens > first.reply.seen[0].tokens
    assert_same_logits(first.logprobs, stock.logprobs(inputs))
    assert_same_logits(retried.logprobs, first.logprobs)


@rows(chatting)
def test_follow_up_gives_the_same_logits_with_and_without_the_cache(row, backend, files):
    chat = [system("Be brief."), user(files[0], "What is this?")]
    first = answer(backend, chat, max_tokens=8)
    chat += [assistant(first.reply.text or "Nothing."), user("Are you sure?")]
    second = answer(backend, chat)
    assert second.reply.usage.cached_tokens > first.reply.seen[0].tokens
    chat += [assistant("Yes."), user("And", files[2], "?")]
    third = answer(backend, chat)
    assert (third.reply.usage.cached_tokens > second.reply.usage.cached_tokens) == row.adds_pictures
    assert_same_logits(third.logprobs, uncached(backend, chat).logprobs)
    assert_same_logits(second.logprobs, uncached(backend, chat[:4]).logprobs)


@rows(chatting)
def test_chats_a_b_a_with_files_of_one_size_do_not_mix(backend, files):
    a, b = ([user(part, "What is this?")] for part in files[:2])
    first_a, first_b = answer(backend, a), answer(backend, b)
    answer(backend, [user("Another", files[2], "size.")])
    assert (first_a.logprobs[0] - first_b.logprobs[0]).abs().max() > 1e-2
    a += [assistant("A pattern."), user("Go on.")]
    again = answer(backend, a)
    assert again.reply.usage.cached_tokens > first_a.reply.seen[0].tokens
    assert_same_logits(again.logprobs, uncached(backend, a).logprobs)
    assert_same_logits(first_b.logprobs, uncached(backend, b).logprobs)


@rows(chatting)
def test_an_edit_and_a_retry_reuse_what_comes_before_them(backend, files):
    opening = [user(files[0], "What is this?"), assistant("A pattern.")]
    tokens = answer(backend, opening[:1]).reply.seen[0].tokens
    answer(backend, [*opening, user("Which colours does it have? " * 4)])
    edited = [*opening, user("Which shapes?")]
    got, retried = answer(backend, edited), answer(backend, edited)
    assert retried.reply.usage.cached_tokens > got.reply.usage.cached_tokens > tokens
    want = uncached(backend, edited).logprobs
    assert_same_logits(got.logprobs, want)
    assert_same_logits(retried.logprobs, want)


@rows()
def test_another_owner_gets_no_cached_prefix_and_no_file_is_encoded_twice(backend, files, monkeypatch):
    chat = [user(files[0], "What is this?")]
    mine = answer(backend, chat, owner="me")
    monkeypatch.setattr(backend.family, "encode", None)
    theirs = answer(backend, chat, owner="them")
    assert theirs.reply.usage.cached_tokens == 0
    assert_same_logits(theirs.logprobs, mine.logprobs)


@rows(siblings=True)
def test_a_long_prompt_fed_in_chunks_gives_the_logits_of_one_pass(backend, files, monkeypatch):
    chat = [user("Look. " * 30, files[0], "And. " * 30, files[2], "Compare them. " * 20)]
    monkeypatch.setattr(backend.runner, "_chunk", 10**6)
    whole = uncached(backend, chat)
    monkeypatch.setattr(backend.runner, "_chunk", 50)
    assert_same_logits(uncached(backend, chat).logprobs, whole.logprobs)


@rows(lambda row: row.sees)
@pytest.mark.parametrize("detail", ["low", "auto"])
def test_planned_tokens_are_the_tokens_fed(backend, tmp_path, detail):
    def fed(size):
        reply = answer(backend, [user(picture(tmp_path, size, 0, detail=detail), "What?")], max_tokens=1).reply
        return reply.usage.prompt_tokens, reply.seen[0].tokens

    (small_fed, small_planned), (large_fed, large_planned) = fed((200, 120)), fed((1100, 700))
    bare = len(backend.render([user("What?")], Options()).input_ids)
    assert large_fed - small_fed == large_planned - small_planned
    assert -1 <= small_fed - bare - small_planned <= 2  # the markers or newline that the template adds


@rows(lambda row: row.sees, siblings=True)
def test_the_pixels_shown_are_the_picture_at_the_planned_size(backend, tmp_path):
    message, source = user(picture(tmp_path, (1120, 560), 3)), pattern((1120, 560), 3)
    [shot], shown = backend.planner.seen(message)[0].shots, backend.planner.pixels(message, 0, 0)
    assert shown.size == shot.received
    # Some models pad a tile above and below, so look along the middle of each.
    for down, column, across in product(range(shot.rows), range(shot.columns), (0.3, 0.5, 0.7)):
        x, y = (column + across) / shot.columns, (down + 0.5) / shot.rows
        got, want = (one.getpixel((int(x * one.width), int(y * one.height))) for one in (shown, source))
        assert np.abs(np.subtract(got, want)).max() < 12


@rows(lambda row: row.sees and row.chats)
def test_pictures_and_video_share_a_conversation(backend, files, tmp_path):
    clip = media(write_video(tmp_path / "clip.mov", [pattern((160, 120), seed) for seed in range(3)]), frames=3)
    chat = [user(files[0], "What is this?")]
    answer(backend, chat)
    chat += [assistant("A pattern."), user("And", clip, "with", files[1], "?")]
    got = answer(backend, chat)
    assert [shot.time for shot in got.reply.seen[1].shots] == [0, 1, 2]
    assert_same_logits(got.logprobs, uncached(backend, chat).logprobs)
    shown = backend.planner.pixels(chat[-1], 0, 2)
    assert shown.size == got.reply.seen[1].shots[2].received
    middle = shown.getpixel((shown.width // 2, shown.height // 2))
    assert min(np.abs(np.subtract(middle, one)).max() for one in pattern((160, 120), 2).get_flattened_data()) < 8


@rows(lambda row: row.sees)
def test_thin_crops_a_single_pixel_and_a_single_frame_get_an_answer(backend, tmp_path):
    Image.new("RGB", (3, 2000), "red").save(tmp_path / "sliver.png")
    names = ["thin-257x27.png", "thin-4020x20.png", "one-pixel.png", "frames-1.mp4"]
    for path in [*(INPUTS / name for name in names), tmp_path / "sliver.png"]:
        found = answer(backend, [user(media(path), "What?")], max_tokens=1)
        assert found.reply.seen[0].shots
        assert found.logprobs.isfinite().all()


@rows(chatting)
def test_typed_control_tokens_stay_text(backend, files):
    tokenizer = backend.family.tokenizer
    controls = [*tokenizer.get_added_vocab(), "<image>", "<video>", "</think>"]
    typed = " ".join(controls)
    plain, loud = (
        backend.render([system(text), user(files[0], text), assistant("Yes."), user(text)], Options())
        for text in ("x", typed)
    )
    special = set(tokenizer.get_added_vocab().values())
    assert [one for one in loud.input_ids if one in special] == [one for one in plain.input_ids if one in special]
    assert tokenizer.decode(loud.input_ids).count(typed) == 3
    assert loud.prompt.count(typed) == 3
    assert answer(backend, [user(files[0], typed)]).reply.usage.completion_tokens > 0


@rows()
def test_streamed_text_is_the_whole_text_and_a_stop_token_ends_it(backend, files):
    text = 'Café 你好，世界。こんにちは 👩‍👩‍👧 ok\n\n  {"a":1} ไทย'
    stop = backend.family.codec.ids(backend.family.stop_tokens)
    with scripted(backend, [*backend.family.codec.encode(text), min(stop)]):
        events = list(backend.stream([user(files[0], "Say it.")], Options(temperature=0)))
    chunks = [event.text for event in events if isinstance(event, TextDelta)]
    assert "".join(chunks) == text
    assert len(chunks) > 20
    assert events[-1].reason == "stop"


@rows(chatting)
@pytest.mark.parametrize("moment", ["encoding", "writing"])
def test_stop_ends_the_thread_and_leaves_the_caches_right(backend, files, moment):
    chat = [user(files[2], "Describe it.")]
    with scripted(backend, backend.family.codec.encode("word " * 2000)):
        stream = backend.stream(chat, Options(temperature=0, max_tokens=10_000))
        for event in stream:
            assert not isinstance(event, Failed | Finished)
            if (
                isinstance(event, Progress)
                if moment == "encoding"
                else isinstance(event, UsageUpdate) and event.usage.completion_tokens > 4
            ):
                break
        stream.close()
    assert "generate" not in [thread.name for thread in threading.enumerate()]
    chat += [assistant("word word"), user("Go on.")]
    got = answer(backend, chat)
    assert got.reply.usage.cached_tokens > 0 or moment == "encoding"
    assert_same_logits(got.logprobs, uncached(backend, chat).logprobs)


@rows()
def test_a_prefilled_reply_is_continued_as_if_the_model_had_written_it(backend, files):
    chat = [user(files[0], "What is this?")]
    started = backend.render(chat, Options(prefill="It is a"))
    assert started.prompt.startswith(backend.render(chat, Options()).prompt)
    assert started.prompt.endswith("It is a")
    with scripted(backend, backend.family.codec.encode(" cat")):
        assert answer(backend, chat, prefill="It is a", max_tokens=4).reply.text == " cat"


@rows()
def test_sampling_follows_the_seed(backend, files):
    chat = [user(files[0], "What is this?")]
    first, again, other = (
        answer(backend, chat, temperature=1.5, repetition_penalty=1.2, seed=seed, max_tokens=8).tokens
        for seed in (1, 1, 2)
    )
    assert first == again != other


@rows()
def test_a_4_bit_load_leaves_the_towers_alone(row, files, tiny, backend):
    small = loaded(tiny(row.name), precision="nf4")
    model = small.runner.model
    quantized = {module for module in model.modules() if isinstance(module, bitsandbytes.nn.Linear4bit)}
    assert quantized == {module for module in model.get_decoder().modules() if isinstance(module, torch.nn.Linear)}
    assert quantized
    chat = [user(files[0], "What is this?")]
    got, want = (answer(one, chat, max_tokens=2).logprobs[0] for one in (small, backend))
    assert torch.corrcoef(torch.stack([got, want]))[0, 1] > 0.8


def long_reply_and_follow_up(backend, files):
    """The reply outgrows its first buffers, and the follow-up starts from the keys that the reply left.

    Its words repeat, so they are guessed, but a slip now and then makes the step rewind.
    """
    backend.runner.forget()
    chat, words = [user(files[0], "What is this?")], backend.family.codec.encode(" one two three four five" * 28)
    first = answer(backend, chat, max_tokens=6)
    length = first.reply.usage.prompt_tokens
    words = words[: max(1 << length.bit_length(), capacity_for(length)) - length + 8]  # a graph's, or the cache's own
    words[44::23] = [words[1]] * len(words[44::23])
    with scripted(backend, words), counting_steps(backend) as fed:
        long = answer(backend, chat, max_tokens=len(words))
    if decoder := backend.runner.decoder:
        assert (len(fed) < len(words) - 1) == (decoder.width > 1)
    return first, long, answer(backend, [*chat, assistant(long.reply.text), user("Go on.")])


@rows(siblings=True)
def test_the_graphs_step_gives_the_logits_of_the_stock_loop(row, backend, files, tiny, monkeypatch):
    monkeypatch.setattr(graph, "MIN_SLOTS", 128)
    fast = loaded(tiny(row.name), decoding="graph")
    assert (fast.decoding == "static steps") == row.graphs, fast.decoding
    for got, want in zip(long_reply_and_follow_up(fast, files), long_reply_and_follow_up(backend, files), strict=True):
        assert got.reply.usage == want.reply.usage
        assert_same_logits(got.logprobs, want.logprobs)
    assert not row.graphs or len(fast.runner.decoder.kept) > 1
    assert not row.graphs or (fast.runner.decoder.width > 1) == row.crops


@rows()
def test_int8_answers_much_as_fp32_does_and_its_fused_step_as_the_stock_loop(row, backend, files, tiny, monkeypatch):
    if kernels.unavailable_reason():
        pytest.skip(kernels.unavailable_reason())
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # the tolerances are for fp32
    fast = loaded(tiny(row.name), precision="int8")
    assert (fast.decoding == "one fused int8 step") == row.fuses, fast.decoding
    chat = [user(files[0], "What is this?")]
    got, want = (answer(one, chat, max_tokens=1).logprobs[0] for one in (fast, backend))
    assert 0 < (got - want).std() < want.std() / 20
    if row.fuses:
        fused = long_reply_and_follow_up(fast, files)
        fast.runner.decoder = None
        for got, want in zip(fused, long_reply_and_follow_up(fast, files), strict=True):
            assert got.reply.usage == want.reply.usage
            assert_same_logits(got.logprobs, want.logprobs, 2e-3)


@rows()
def test_weights_converted_one_by_one_are_those_converted_at_once(row, files, tiny, tmp_path, monkeypatch):
    if kernels.unavailable_reason():
        pytest.skip(kernels.unavailable_reason())
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    folder = shutil.copytree(tiny(row.name), tmp_path / "bf16")
    for file in folder.glob("*.safetensors"):
        stored = {name: one.bfloat16() if one.is_floating_point() else one for name, one in load_file(file).items()}
        file.unlink()
        save_file(stored, file)
    piecemeal = loaded(folder, precision="auto", decoding="eager")
    monkeypatch.setattr(weights, "left_as_stored", lambda _: nullcontext([]))
    monkeypatch.setattr(weights, "_release", lambda _: None)
    whole = loaded(folder, precision="auto", decoding="eager")
    torch.testing.assert_close(piecemeal.runner.model.state_dict(), whole.runner.model.state_dict(), rtol=0, atol=0)
    got, want = (answer(one, [user(files[0], "What is this?")], max_tokens=1).logprobs for one in (piecemeal, whole))
    assert got.equal(want)


@pytest.mark.parametrize(("sentences", "is_kept"), [(5, True), (200, False)])
def test_an_edit_copies_a_short_chats_cache_and_takes_a_long_ones_over(tiny, sentences, is_kept):
    backend, earlier = loaded(tiny("smolvlm")), [user("Some words. " * sentences), assistant("Yes.")]
    first, edited, again = (answer(backend, [*earlier, user(words)]) for words in ("Why so?", "How?", "Why so?"))
    usage = again.reply.usage
    assert edited.reply.usage.cached_tokens > usage.prompt_tokens - 40
    assert (usage.cached_tokens == usage.prompt_tokens - 1) == is_kept
    assert_same_logits(again.logprobs, first.logprobs)


@rows(chatting)
def test_a_warmed_draft_is_not_read_again_and_gives_the_same_logits(row, backend, files, monkeypatch):
    chat = [user("Hello."), assistant("Hi."), user("Is", files[0], "a pattern?")]
    want = uncached(backend, chat)
    backend.runner.forget()
    list(backend.warm([*chat[:2], user("Is", files[0], "a pa")], Options()))
    monkeypatch.setattr(backend.family, "encode", None)
    got = answer(backend, chat)
    assert (got.reply.usage.cached_tokens >= got.reply.seen[0].tokens) == row.crops
    assert_same_logits(got.logprobs, want.logprobs)


@rows(lambda row: row.stock and row.sees and row.chats)
def test_tools_a_call_and_its_result_give_the_ids_and_logits_of_the_stock_template(row, backend, files, tiny):
    one, two, _ = (replace(part, view=replace(part.view, detail="high")) for part in files)
    chat = [user(one, "What is there?"), calling(call()), result(call(), "Closer: ", two)]
    stock = Stock(tiny(row.name))
    if row.has_tools:
        first, second = ({"type": "image", "image": Image.open(part.attachment.path)} for part in (one, two))
        written = {"id": "abcdef123", "function": {"name": "zoom", "arguments": {"corner": "top", "times": 2}}}
        content = "Closer: [IMG]" if row.name == "mistral3" else [{"type": "text", "text": "Closer: "}, second]
        native = [
            {"role": "user", "content": [first, {"type": "text", "text": "What is there?"}]},
            {"role": "assistant", "content": "", "tool_calls": [written]},
            {"role": "tool", "content": content, "tool_call_id": "abcdef123", "name": "zoom"},
        ]
        text = stock.processor.apply_chat_template(
            native, tools=TOOLS, add_generation_prompt=True, enable_thinking=False
        )
        pictures = [first["image"], second["image"]]
        inputs = stock.processor(text=[text], images=[pictures], add_special_tokens=False, return_tensors="pt")
    else:
        instructions = backend.render([system("."), user("?")], Options(offer=OFFER)).native[0]["content"]
        instructions = (instructions if isinstance(instructions, str) else instructions[0]["text"]).split("\n\n", 1)[1]
        instructions = instructions.removesuffix("\n\n?")
        written = '<tool_call>\n{"name": "zoom", "arguments": {"corner": "top", "times": 2}}\n</tool_call>'
        plain = [chat[0], assistant(written), user("<tool_response>\nCloser: ", two, "\n</tool_response>")]
        if backend.family.template_rules.takes_system:
            inputs = stock.inputs([system(instructions), *plain])
        else:
            inputs = stock.inputs([user(f"{instructions}\n\n", *chat[0].parts), *plain[1:]])
        assert "Enlarges a corner." in instructions
    assert backend.render(chat, Options(offer=OFFER)).input_ids == inputs["input_ids"][0].tolist()
    assert_same_logits(answer(backend, chat, offer=OFFER).logprobs, stock.logprobs(inputs))


@rows(chatting)
def test_a_named_tool_is_called_and_the_cache_holds_across_the_call_and_its_result(row, backend, files):
    chat = [user(files[0], "What is there?")]
    named = replace(OFFER, choice="required", only="zoom", parallel=False)
    first = answer(backend, chat, offer=named, max_tokens=200, top_logprobs=None).reply
    [(name, arguments)] = called(first)
    assert (first.status, first.text, name) == ("stop", "", "zoom")
    assert (arguments["corner"] in ("top", "bottom"), 2 <= arguments["times"] <= 4) == (True, True)
    assert "Enlarges a corner." in first.prompt
    chat += [calling(*first.calls), result(first.calls[0], *([files[2]] if row.adds_pictures else []), "Done.")]
    second = answer(backend, chat, offer=OFFER)
    assert second.reply.usage.cached_tokens > first.usage.prompt_tokens - 20  # less the opening of the reply
    assert len(second.reply.seen) == 1 + row.adds_pictures
    assert_same_logits(second.logprobs, uncached(backend, chat, offer=OFFER).logprobs)


@rows(chatting)
def test_control_tokens_in_tools_calls_and_results_stay_text(row, backend):
    control = [token.content for token in backend.family.tokenizer.added_tokens_decoder.values()]

    def control_ids(text, key):
        offer = replace(OFFER, tools=(replace(OFFER.tools[0], description=text),))
        made = call(**{key: text, "nested": [{text: text}]})
        chat = [user("Hi"), replace(calling(made), reasoning=text), result(made, text)]
        ids = backend.render(chat, Options(offer=offer)).input_ids
        return [index for index in ids if index in backend.family.codec.ids(control)]

    assert control_ids(" ".join(control), control[-1][:-1]) == control_ids("Harmless.", "key")
