"""What checking several guessed tokens a step gains: on a copy, under a schema, and in free prose."""

import json
import statistics
import sys
from dataclasses import replace
from functools import reduce

from backends.local.backend import LocalBackend
from benchmarks import report
from benchmarks.material import MODEL
from messages.options import Options
from messages.reply import Reply
from tests.support.files import user
from tests.support.running import loaded

ROUNDS = 11
PASSAGE = (
    "The harbour office opens at seven and closes when the last ferry has tied up. Tickets bought on board cost two "
    "pounds more than those bought ashore. Bicycles travel free, but must be wheeled onto the lower deck before any "
    "cars. In fog, the captain may delay a crossing without notice, and passengers are then offered tea in the waiting "
    "room. Lost property is kept for one month, after which it is given to the lifeboat shop."
)
KEYS = (
    *("harbour_office_opens_before_noon", "tickets_cost_more_when_bought_on_board", "bicycles_travel_free_of_charge"),
    *("crossings_may_be_delayed_in_fog", "lost_property_is_kept_for_ever"),
)
SCHEMA = {"properties": {key: {"type": "boolean"} for key in KEYS}, "required": KEYS, "additionalProperties": False}
GREEDY = Options(max_tokens=96, temperature=0)
# The question, its options and the target.
CASES = {
    "copy": (f"Repeat this text exactly:\n\n{PASSAGE}", replace(GREEDY, prefill=PASSAGE[:18]), 2),
    "schema": (
        f"{PASSAGE}\n\nAnswer in JSON.",
        replace(GREEDY, json_schema=json.dumps(SCHEMA | {"type": "object"})),
        1.3,
    ),
    "prose": ("Write a long story about a fox.", GREEDY, 0.97),
    "sampled prose": ("Write a long story about a ship.", replace(GREEDY, temperature=0.8, seed=1), 0.97),
}


def reply(backend: LocalBackend, question: str, options: Options, width: int) -> Reply:
    backend.runner.forget()
    backend.runner.decoder.width = width
    found = reduce(Reply.after, backend.stream([user(question)], options), Reply())
    assert not found.error, found.error
    return found


def main() -> None:
    print(report.machine())
    backend = loaded(MODEL, precision="auto")
    if not backend.runner.decoder:
        sys.exit(f"Nothing is drafted here, as decoding is {backend.decoding}.")
    rows, widths = [], (1, backend.runner.decoder.width)
    for name, (question, options, target) in CASES.items():
        rounds = [[reply(backend, question, options, width) for width in widths] for _ in range(ROUNDS)]
        rates = [[one.timings.tokens_per_second for one in pair] for pair in rounds]
        plain, drafted = map(statistics.median, zip(*rates, strict=True))
        ratio = statistics.median(second / first for first, second in rates)  # a pair shares the machine's drift
        is_same = len({one.text for pair in rounds for one in pair}) == 1
        verdict = "met" if ratio >= target else "MISSED"
        rows.append([name, rounds[0][0].usage.completion_tokens, plain, drafted, ratio, target, verdict, is_same])
    report.table(["", "tokens", "tokens/s, one a step", "with drafts", "ratio", "target", "", "same text"], rows)


if __name__ == "__main__":
    main()
