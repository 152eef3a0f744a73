import pytest

from tests.support.caller import Caller
from tests.support.files import EXAMPLES
from tests.support.web import mock_server

CAT = (EXAMPLES / "cat.jpg").read_bytes()


def serves(content, **headers):
    def answer(exchange):
        exchange.begin(**headers)
        exchange.wfile.write(content)

    return answer


@pytest.mark.parametrize(
    ("text", "path", "name"),
    [
        ("What is in {}/a/cat%201.jpg?", "/a/cat%201.jpg", "cat 1.jpg"),
        ("(see {}/Cat_(1).png), please", "/Cat_(1).png", "Cat_(1).png"),
        ("![x]({}/get?id=3&w=2).", "/get?id=3&w=2", "get"),
        ("看看{}/猫.png这张图", "/猫.png", "猫.png"),
        ("<{}/>，好吗", "/", "127.0.0.1:9"),
    ],
)
def test_a_link_is_found_without_the_sentence_around_it(scripted, text, path, name):
    host = "http://127.0.0.1:9"
    found = Caller(scripted()[0]).call("links", text=text.format(host))
    assert found == [{"url": host + path, "name": name, "can_be_fetched": True}]


def test_a_file_is_known_by_its_content_and_what_is_no_file_is_refused_with_the_cause(scripted, web):
    caller = Caller(scripted(max_file_mb=1)[0])
    web.routes["/get"] = serves(CAT, content_disposition="attachment; filename*=UTF-8''..%2F%E7%8C%AB.jpg")
    web.routes["/bare"] = serves(CAT)
    web.routes["/page.jpg"] = serves(b"<!doctype html>", content_type="Text/HTML; charset=utf-8")
    web.routes["/large.jpg"] = serves(CAT * 60)
    web.routes["/broken.jpg"] = serves(CAT[:200])
    files = [caller.call("link-fetch", url=web.url + path) for path in ("/get", "/bare")]
    assert [(file["name"], file["kind"]) for file in files] == [("猫.jpg", "image"), ("bare", "image")]
    causes = {"/page.jpg": "a web page", "/large.jpg": "limit", "/broken.jpg": "broken.jpg", "/gone": "answered 404"}
    for path, cause in causes.items():
        assert cause in caller.attempt("link-fetch", url=web.url + path).json()["error"]
    for url in ("", "http://", "http://[", f"file://{EXAMPLES / 'cat.jpg'}"):
        assert caller.attempt("link-fetch", url=url).status_code == 400


def test_a_hosted_server_fetches_only_from_its_media_hosts_and_within_the_quota(scripted, web):
    with mock_server() as other:
        other.routes["/cat.jpg"] = web.routes["/cat.jpg"] = serves(CAT)
        web.routes["/large.jpg"] = serves(CAT + bytes(2_000_000))
        web.routes["/moved.jpg"] = lambda it: it.begin(302, location=f"{other.url}/cat.jpg")
        caller = Caller(scripted(public_url="http://127.0.0.1", media_host=web.host, storage_mb=1)[0])
        links = caller.call("links", text=f"{web.url}/cat.jpg {other.url}/cat.jpg")
        assert ([link["can_be_fetched"] for link in links], web.requests) == ([True, False], [])
        assert caller.call("link-fetch", url=f"{web.url}/cat.jpg")["kind"] == "image"
        for url in (f"{other.url}/cat.jpg", f"{web.url}/moved.jpg"):
            error = caller.attempt("link-fetch", url=url).json()["error"]
            assert error.endswith("is not on a host that this server fetches from. Download the file and attach it.")
        assert "1 MB" in caller.attempt("link-fetch", url=f"{web.url}/large.jpg").json()["error"].replace(".0", "")
        assert other.requests == []
