"""Several visitors, each in two tabs, do seeded things at once to one server.

The seed fixes what each tab does; the threads decide the order. The model says each question back, and each question
is one word that names its visitor, so a reply shows whose question it answers.
"""

import base64
import hashlib
import json
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.assembly import Services
from settings.reading import read_settings
from tests.support.caller import API, Caller
from tests.support.files import pattern
from tests.support.scripted import Echo
from tests.support.server import free_port, serve_here
from tests.support.waiting import until
from turns.catalogue import Catalogue

VISITORS, TABS, STEPS = "abc", 2, 60
MODELS = ["one", "two", "large"]
QUESTION = re.compile(r"(asked|edited)([abc])\d+x\d+")
REFUSALS = re.compile(
    "still being written|is not here|no longer held|is running|has its answer|Add files|no conversat"
    "|no finished reply to train on"
)
"""All that a tab may be told because of what it, or another of the same visitor's, is doing or has stopped."""


class Person:
    """What a visitor's tabs have been told, between them."""

    def __init__(self, name):
        self.name = name
        self.conversations, self.deleted, self.archives = [], set(), []
        self.stored = []
        """(conversation, words) of every message that the server has said it has."""


class Tab:
    def __init__(self, address, person, number, seed, pictures, cookies=None):
        self.http, self.person, self.pictures = Caller(address), person, pictures
        self.http.cookies = cookies or self.http.cookies
        self.chance, self.number, self.count = random.Random(f"{seed} {person.name} {number}"), number, 0
        self.model, self.conversation, self.messages = "one", None, []
        self.done = Counter()

    def run(self):
        operations = [self.send] * 4 + [self.open] * 2 + [self.new_chat, self.stop, self.retry, self.edit]
        operations += [self.compare, self.keep, self.delete, self.export, self.import_archive, self.batch, self.pick]
        for _ in range(STEPS):
            operation = self.chance.choice(operations)
            self.done[operation.__name__] += bool(operation())

    def words(self, kind="asked"):
        self.count += 1
        return f"{kind}{self.person.name}{self.number}x{self.count}"

    def checked(self, response):
        """Whether it worked. Nothing in it may be another visitor's, and a refusal must be one that tabs explain."""
        assert {found[2] for found in QUESTION.finditer(response.text)} <= {self.person.name}
        assert response.status_code == 200 or REFUSALS.search(response.json()["error"]), response.text
        return response.status_code == 200

    def call(self, name, /, **body):
        response = self.http.attempt(
            name, **{"conversation": self.conversation, "settings": {"model": self.model}} | body
        )
        return response.json() if self.checked(response) else None

    def show(self, name, words=None, **body):
        if not (answer := self.call(name, **body)):
            return False
        self.conversation = answer["result"]["conversation"]
        self.messages = [message["id"] for message in answer["result"]["messages"]]
        if self.conversation and self.conversation not in self.person.conversations:
            self.person.conversations.append(self.conversation)
        if words:
            self.person.stored.append((self.conversation, words))
        return True

    def upload(self):
        return self.http.upload(self.chance.choice(self.pictures)).json()["id"]

    def settle(self):
        """Mostly waits for the reply, as people do. Sometimes it does not."""
        if self.conversation and self.chance.random() < 0.8:
            until(lambda: not (found := self.call("open")) or not found["result"]["running"])

    def send(self):
        self.settle()
        words, files = self.words(), [{"media": self.upload()}] if self.chance.random() < 0.4 else []
        return self.show("send", words, parts=[*files, {"text": words}], message="".join(self.messages[-1:]))

    def open(self):
        return self.show("open", conversation=self.chance.choice(self.person.conversations or [None]), chosen=True)

    def new_chat(self):
        return self.show("open", conversation=None)

    def stop(self):
        return self.send() and self.call("stop")

    def retry(self):
        self.settle()
        return self.messages and self.show("retry", message=self.messages[-1])

    def edit(self):
        self.settle()
        words = self.words("edited")
        return self.messages and self.show(
            "edit", words, message=self.chance.choice(self.messages), parts=[{"text": words}]
        )

    def compare(self):
        self.settle()
        changes = {"model": self.chance.choice(MODELS)}
        return self.messages and self.show("compare", message=self.messages[-1], changes=changes)

    def keep(self):
        words, frame = self.words(), base64.b64encode(self.chance.choice(self.pictures).read_bytes()).decode()
        moment = self.call("live-look", frame=frame, text=words)["result"]
        self.settle()
        until(lambda: not (found := self.call("live-answer", message=moment)) or found["result"]["status"] != "running")
        return self.show("live-keep", words, message=moment)

    def delete(self):
        if not self.conversation:
            return False
        self.person.deleted.add(self.conversation)
        return self.call("delete") and self.new_chat()

    def export(self):
        format = self.chance.choice(["archive", "archive", "html", "markdown", "openai", "ovis"])
        conversation = self.chance.choice([self.conversation or "", ""])
        response = self.http.get(f"{API}/export", params={"format": format, "conversation": conversation})
        if self.checked(response) and format == "archive":
            self.person.archives.append(response.content)
        return response.status_code == 200

    def import_archive(self):
        if not self.person.archives:
            return self.export() and False
        response = self.http.post(f"{API}/import", content=self.chance.choice(self.person.archives))
        assert response.status_code == 200, response.text
        self.person.conversations += response.json()["added"]
        return True

    def batch(self):
        for _ in range(2):
            self.http.add_to_batch(self.upload())
        started = self.call("batch-start", text=self.words(), confirmed=True)
        self.call(self.chance.choice(["batch", "batch", "batch-csv", "batch-stop", "batch-clear"]))
        return started

    def pick(self):
        self.model = self.chance.choice(MODELS)
        session = self.words("session")
        self.http.join(self.http.events()["pick"], session, model=self.model)
        return list(self.http.listen(session))[-1]["success"]


def check_conversation(app, conversation, person):
    """Each reply answers its own question, or was typed, and each file is whole. Returns the words that it holds."""
    nodes = {node.id: node for node in app.store.tree(conversation)}
    assert nodes[conversation.leaf].reply
    for node in nodes.values():
        assert {found[2] for found in QUESTION.finditer(node.message.text)} <= {person.name}
        for part in node.files:
            assert hashlib.sha256(part.attachment.path.read_bytes()).hexdigest() == part.attachment.sha256
        if node.reply and not node.reply.edited:
            question = nodes[node.parent].message.text
            whole = f"{question} " * 5
            assert node.reply.status in ("stop", "stopped", "interrupted"), node.reply.error
            assert node.reply.text == whole if node.reply.status == "stop" else whole.startswith(node.reply.text)
            if shown := app.store.shown(node):
                assert shown.prompt.endswith(f"{question}\nAssistant: ")
    return {node.message.text for node in nodes.values()}


@pytest.mark.parametrize("seed", [1, 2])
def test_nothing_hangs_is_lost_or_reaches_the_wrong_visitor(tmp_path, seed, caplog):
    settings = read_settings({"data_dir": tmp_path / "data", "model": MODELS, "port": free_port(), "whisper": "off"})
    app = Services(settings, Catalogue(settings, Echo().open))
    address = serve_here(app)
    pictures = [tmp_path / f"{at}.png" for at in range(3)]
    for at, path in enumerate(pictures):
        pattern((32, 24), at).save(path)
    tabs = []
    for person in map(Person, VISITORS):
        tabs.append(first := Tab(address, person, 0, seed, pictures))
        tabs += [Tab(address, person, number, seed, pictures, first.http.cookies) for number in range(1, TABS)]

    with ThreadPoolExecutor(len(tabs)) as pool:
        list(pool.map(Tab.run, tabs))  # a request that hangs ends in the client's time-out
    until(lambda: not app.batches.running and not app.runner.turns and app.workers.is_idle)
    app.replies.wait()

    done = sum((tab.done for tab in tabs), Counter())
    assert len(done) == 13, f"some operation never worked: {done}"
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
    sql = app.database._connection.execute
    assert sql("PRAGMA integrity_check").fetchone()[0] == "ok"
    assert sql("PRAGMA foreign_key_check").fetchall() == []
    owners = {row["id"]: row["owner"] for row in sql("SELECT id, owner FROM conversations")}
    for tab in tabs[::TABS]:
        person = tab.person
        listed = set()
        while page := tab.call("history", index=len(listed))["result"]["entries"]:
            listed |= {entry["id"] for entry in page}
        assert set(person.conversations) - person.deleted <= listed
        assert not listed & person.deleted
        held = {id: check_conversation(app, app.store.get(owners.pop(id), id), person) for id in listed}
        assert [words for id, words in person.stored if id not in person.deleted and words not in held[id]] == []
        for line in tab.call("batch-jsonl")["result"].splitlines():
            answer = json.loads(line)
            assert (answer["error"], len(answer["text"].split())) in [(None, 5), ("Not answered yet.", 0)]
    assert owners == {}
    hashes = {row["sha256"] for row in sql("SELECT sha256 FROM attachments")}
    assert {path.name for path in (tmp_path / "data" / "files").iterdir()} == hashes
    assert list((tmp_path / "data" / "incoming").iterdir()) == []
