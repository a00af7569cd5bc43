import asyncio
import os
import threading

import pytest

from qoemon.address import Address
from qoemon.export.api import make_app
from qoemon.http import serving
from tests.page.scores import new_status, publish
from tests.support import needs
from tests.support.daemon import free_port, wait_for

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1400,900",
)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(str(url))
        wait_for(lambda: self.text("#count"), what="the list")

    def texts(self, selector):
        """Read in one step, since the page may redraw at any time."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def shows(self, selector, text):
        wait_for(lambda: text in self.text(selector), what=f"{text!r} in {selector}")
        return True

    def click(self, selector):
        self.driver.execute_script("document.querySelector(arguments[0]).click()", selector)

    def type(self, selector, keys):
        self.driver.find_element("css selector", selector).send_keys(keys)

    def errors(self):
        """Since the last call. Breaches of the security policy are among them."""
        return [e["message"] for e in self.driver.get_log("browser") if e["level"] == "SEVERE"]


@pytest.fixture(scope="module")
def driver():
    needs.module("selenium")
    webdriver = needs.module("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = needs.program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    service = webdriver.ChromeService(needs.program("chromedriver"))
    with webdriver.Chrome(options, service) as chrome:
        yield chrome


@pytest.fixture
def page(driver):
    page = Page(driver)
    driver.get("about:blank")
    page.errors()
    yield page
    # The tests' servers stop first, and an ended stream is a 404.
    assert [error for error in page.errors() if "/api/streams" not in error] == []


class Site:
    """The daemon's own HTTP server, over scores that the test makes up."""

    def __init__(self):
        self.status = new_status()
        address = Address("127.0.0.1", free_port())
        self.url = f"http://{address}/"
        self._server = serving(make_app(self.status), address, "HTTP", self.status.counters)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._server.__aenter__())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def publish(self, scores):
        async def on_its_thread():
            publish(self.status, scores)

        self._run(on_its_thread())

    def stop(self):
        if self._thread.is_alive():
            self._run(self._server.__aexit__(None, None, None))
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()


@pytest.fixture
def site():
    site = Site()
    yield site
    site.stop()
