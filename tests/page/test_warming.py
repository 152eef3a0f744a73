from playwright.sync_api import expect

from tests.support.files import EXAMPLES
from tests.support.waiting import until


def test_attaching_starts_the_model_a_turn_goes_first_and_removing_the_chip_cancels(visit, script):
    me, other = visit(), visit()
    me.write(EXAMPLES / "cat.jpg")
    assert until(lambda: script.warming).media[0].attachment.name == "cat.jpg"

    other.send("Hello")
    script.write("First")
    expect(other.reply).to_contain_text("First")
    assert script.warming is None
    script.write(None)
    until(lambda: script.warming)

    me.button("Remove cat.jpg").click()
    until(lambda: script.warming is None)
    me.write(EXAMPLES / "coffee.jpg")
    until(lambda: script.warming)
    script.reply("Coffee.")
    assert me.ask("What?") == "Coffee."
    assert script.warming is None
