"""A model hub on 127.0.0.1, which the real `huggingface_hub` client downloads from."""

import hashlib

from huggingface_hub import constants

COMMIT = "c0ffee" * 6 + "c0de"


def point_at(web, monkeypatch, cache):
    monkeypatch.setattr(constants, "ENDPOINT", web.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", web.url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", web.url)


def publish(web, repo, folder, stalls=False):
    """Serves the folder's files as a repository. Returns a function that lists the weights downloaded so far.

    With `stalls`, the weights stop half way until the client hangs up.
    """
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
    listing = [{"type": "file", "path": name, "size": len(data), "oid": tags[name]} for name, data in files.items()]

    def send(exchange):
        name = exchange.path.rpartition("/")[2]
        exchange.begin(content_length=len(files[name]), etag=tags[name], x_repo_commit=COMMIT)
        if exchange.command == "GET" and stalls and name.endswith(".safetensors"):
            exchange.wfile.write(files[name][: len(files[name]) // 2])
            exchange.await_hang_up()
        elif exchange.command == "GET":
            exchange.wfile.write(files[name])

    for route in ("", "/revision/main"):
        web.routes[f"/api/models/{repo}{route}"] = lambda it: it.answer({"id": repo, "sha": COMMIT})
    web.routes[f"/api/models/{repo}/tree/{COMMIT}"] = lambda it: it.answer(listing)
    web.routes |= {f"/{repo}/resolve/{COMMIT}/{name}": send for name in files}
    return lambda: sorted(
        {one.path.rpartition("/")[2] for one in web.requests if one.path.endswith((".safetensors", ".bin"))}
    )


def gate(web, repo):
    for route in ("", "/revision/main"):
        web.routes[f"/api/models/{repo}{route}"] = lambda it: it.begin(403, x_error_code="GatedRepo", content_length=0)


def list_models(web):
    """Has every search find the same models."""
    found = [
        {"id": "owner/packed", "downloads": 1, "safetensors": {"parameters": {"I32": 900, "F16": 100}}},
        {"id": "owner/model-GGUF", "downloads": 99, "tags": ["gguf"]},
        {"id": "owner/model", "downloads": 9, "gated": False, "safetensors": {"parameters": {"F32": 1_000_000}}},
        {"id": "owner/gated", "downloads": 2, "gated": "manual", "safetensors": None},
        {"id": "owner/huge", "downloads": 3, "safetensors": {"parameters": {"BF16": 70_000_000_000}}},
    ]
    web.routes["/api/models"] = lambda it: it.answer(found)
