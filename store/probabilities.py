"""The probabilities of each reply's tokens. They are many times its size, so they are read only when asked for."""

from pydantic import TypeAdapter

from messages.probabilities import Probabilities
from store.database import Database

_PROBABILITIES = TypeAdapter(Probabilities)


class ProbabilityRows:
    """Stores and reads them by the reply's id."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, reply: str) -> Probabilities:
        rows = self._database.run("probabilities", reply=reply)
        return next((_PROBABILITIES.validate_json(row["tokens"]) for row in rows), ())

    def put(self, reply: str, probabilities: Probabilities) -> None:
        if probabilities:
            tokens = _PROBABILITIES.dump_json(probabilities).decode()
            self._database.run("save_probabilities", reply=reply, tokens=tokens)
