"""The calls about links in a draft or a message."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import Field

from chat.linked_files import LinkedFiles
from ui.calls.call import Body, Call


class TextBody(Body):
    text: str


class LinkBody(Body):
    url: str = Field(max_length=8000)


@dataclass(frozen=True, slots=True)
class LinkCalls:
    _links: LinkedFiles

    @property
    def calls(self) -> list[Call[Any]]:
        return [Call("links", TextBody, self.find), Call("link-fetch", LinkBody, self.fetch, slow="link")]

    def find(self, owner: str, body: TextBody) -> list[dict[str, Any]]:
        return [asdict(link) for link in self._links.find(body.text)]

    def fetch(self, owner: str, body: LinkBody) -> dict[str, object]:
        return self._links.fetch(owner, body.url).public
