"""The official client, and the parts that it sends."""

import openai

from tests.support.files import data_url


def client(address, key="none"):
    return openai.OpenAI(base_url=f"{address}v1", api_key=key, max_retries=0)


def image(source, **more):
    return {"type": "image_url", "image_url": {"url": source if isinstance(source, str) else data_url(source), **more}}


def question(*parts):
    return {
        "role": "user",
        "content": [{"type": "text", "text": one} if isinstance(one, str) else one for one in parts],
    }


def streamed_text(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
