from playwright.sync_api import expect

from tests.support.browser import Tab
from tests.support.files import EXAMPLES
from tests.support.server import free_port

CAT = (EXAMPLES / "cat.jpg").read_bytes()


def words_and_files(script):
    return [getattr(part, "text", None) or part.attachment.name for part in script.asked[-1][0][-1].parts]


def test_a_link_becomes_a_file_in_its_place_only_when_the_user_asks(visit, script, web):
    def stall(exchange):
        exchange.begin(content_length=len(CAT))
        exchange.wfile.write(CAT[: len(CAT) // 2])
        exchange.await_hang_up()

    web.routes["/cat.jpg"] = [stall, *[lambda it: it.answer(CAT)] * 2]
    tab = visit(permissions=["clipboard-read", "clipboard-write"])
    tab.page.evaluate("link => navigator.clipboard.writeText(link)", f"{web.url}/cat.jpg")
    tab.write("Is ")
    tab.page.keyboard.press("ControlOrMeta+v")
    tab.page.keyboard.type(" a cat?")
    expect(tab("#link-offers")).to_contain_text("The model cannot open links.")
    assert web.requests == []
    tab.button("Attach cat.jpg").click()
    expect(tab("#link-offers")).to_contain_text("%")
    tab("#link-offers").get_by_role("button", name="Cancel").click()
    assert web.hung_up.wait(30)
    tab.button("Attach cat.jpg").click()
    expect(tab("#link-offers")).to_be_empty()
    script.reply("Yes.")
    tab.ask()
    assert words_and_files(script) == ["Is ", "cat.jpg", " a cat?"]

    script.reply("Invented.")
    tab.ask(f"And {web.url}/cat.jpg?")
    script.reply("Seen.")
    tab.button("Attach cat.jpg and ask again").click()
    expect(tab.reply).to_contain_text("Seen.")
    assert words_and_files(script) == ["And ", "cat.jpg", "?"]


def test_a_hosted_server_says_that_the_model_cannot_open_a_link(browser, scripted, web):
    address, _, script = scripted(port=(port := free_port()), public_url=f"http://127.0.0.1:{port}")
    tab = Tab(browser, address)
    tab.write(f"{web.url}/cat.jpg")
    expect(tab("#link-offers span")).to_have_text("The model cannot open links. Download cat.jpg, and attach it.")
    expect(tab("#link-offers button")).to_be_hidden()
    script.reply("Invented.")
    tab.ask()
    expect(tab(".user .notice")).to_have_text("The model cannot open links, so it gets only the address.")
    assert (web.requests, tab.faults) == ([], [])
    tab.context.close()
