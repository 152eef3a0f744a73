"""The one way that a decoder's failure is put to the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from messages.errors import BadInput
from messages.parts import Attachment


def damaged(file: Attachment) -> BadInput:
    if not file.path.exists():
        return BadInput(f"{file.name} is no longer on the disk. Attach it again.")
    return BadInput(f"{file.name} is damaged or cut short. Save or download it again.")


@contextmanager
def decoding(file: Attachment, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except failures as error:
        raise damaged(file) from error
