"""Finds or installs Chromium, and drives the page as a person would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.waiting import until

_UNWANTED_FEATURES = [
    # Chromium's own windows are web pages, which take as long to load for each visitor as ours does.
    *("InitialWebUI", "PreloadTopChromeWebUI", "WebUIOmniboxAimPopup", "WebUIOmniboxPopup", "WebUIReloadButton"),
    "SpareRendererForSitePerProcess",
    # Our flag replaces Playwright's, which has these.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "HttpsUpgrades", "PaintHolding"),
    *("HttpsFirstBalancedModeAutoEnable", "ThirdPartyStoragePartitioning", "AvoidCorsURLLoaderRestartOnRedirect"),
    *(
        "AimEnabled",
        "LensOverlay",
        "MediaRouter",
        "NetworkTimeServiceQuerying",
        "OptimizationHints",
        "PreconnectToSearch",
    ),
]
_FLAGS = [
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--test-third-party-cookie-phaseout",
]


def launch(playwright, *flags):
    """CHROMIUM names a particular one. Playwright's own build is the last resort, as it lacks H.264."""
    names = [
        "chromium",
        "chromium-browser",
        "google-chrome",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    ]
    found = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not found and not Path(playwright.chromium.executable_path).exists():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    return playwright.chromium.launch(executable_path=found, args=[*_FLAGS, *flags])


def type_into(field, text):
    """Replaces a field's text with real key presses. Playwright's `fill` sends none, so it hides a blocked key."""
    field.click()
    field.press("ControlOrMeta+a")
    field.press("Backspace")
    field.press_sequentially(text)


class Tab:
    def __init__(self, browser, address, context=None, **options):
        self.address = address
        self.context = context or browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
        self.page = page = self.context.new_page()
        self.faults = []
        """Script errors, and requests to anywhere but the server."""
        page.on("pageerror", self.faults.append)
        page.on(
            "request", lambda sent: sent.url.startswith((address, "blob:", "data:")) or self.faults.append(sent.url)
        )
        page.goto(address)
        expect(page.locator(":is(#welcome, .message, [name=password]):visible").first).to_be_visible()

    def beside(self):
        """Opens another tab in the same browser."""
        other = Tab(None, self.address, self.context)
        other.page.on("pageerror", self.faults.append)
        return other

    def until(self, condition):
        """Waits for a condition, and meanwhile lets Playwright deliver the page's events."""
        return until(lambda: self.page.wait_for_timeout(20) or condition(), 30)

    def __call__(self, selector, **filters):
        return self.page.locator(selector, **filters)

    @property
    def reply(self):
        return self(".reply").last

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def write(self, *parts):
        self("#composer").focus()
        for part in parts:
            if isinstance(part, str):
                self.page.keyboard.type(part)
            else:
                self("#attach input[type=file]").set_input_files(part)

    def send(self, *parts):
        count = self(".reply").count()
        self.write(*parts)
        self.page.keyboard.press("Enter")
        expect(self(".reply")).to_have_count(count + 1)

    def finished(self):
        expect(self.reply).not_to_have_attribute("data-status", "running", timeout=300_000)
        return self.reply.locator(".body").inner_text()

    def ask(self, *parts):
        self.send(*parts)
        return self.finished()

    def manage(self, title):
        self("#history li", has_text=title).first.hover()
        self.button(f"More for {title}").click()

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name).click()
        return download.value

    def set(self, label, value):
        if not self("#settings").is_visible():
            self("#show-settings").click()
        field = self("#settings").get_by_label(label).first
        if self("#advanced:not([open])").get_by_label(label).count():
            self("#advanced summary").click()
        type_into(field, value)

    def pick_model(self, name):
        self("#model-menu").click()
        type_into(self("#models").get_by_label("A folder or a Hub id"), f"{name}\n")

    def drag_region(self, left, top, right, bottom):
        picture = self(".cropper img")
        expect(picture).not_to_have_js_property("naturalWidth", 0)
        expect(self(".preview .seen-part")).to_be_visible()
        box, mouse = picture.bounding_box(), self.page.mouse
        mouse.move(box["x"] + left * box["width"], box["y"] + top * box["height"])
        mouse.down()
        mouse.move(box["x"] + right * box["width"], box["y"] + bottom * box["height"], steps=4)
        mouse.up()
