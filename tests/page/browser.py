"""The page in a browser, as a person would use it."""

import contextlib
import os

from tests.support import needs
from tests.support.daemon import wait_for

TAB, ENTER, ESCAPE, LEFT, RIGHT, DOWN = "\ue004", "\ue007", "\ue00c", "\ue012", "\ue014", "\ue015"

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
_SPOT = """const [selector, across, down] = arguments;
    const node = document.querySelector(selector);
    node.scrollIntoView({ block: "center" });
    const box = node.getBoundingClientRect();
    return { x: box.left + across * box.width, y: box.top + (down ?? box.height / 2) };"""
_GRADE = """const [across, down] = arguments;
    const canvas = document.querySelector("#lanes canvas");
    const over = document.querySelector("#lanes .u-over");
    const spot = [over.offsetLeft + across * over.offsetWidth, over.offsetTop + down];
    const [r, g, b] = canvas.getContext("2d").getImageData(...spot, 1, 1).data;
    const hex = "#" + [r, g, b].map((n) => n.toString(16).padStart(2, "0")).join("");
    const style = getComputedStyle(document.documentElement);
    const grades = ["poor", "fair", "good"];
    return grades.find((name) => style.getPropertyValue(`--${name}-bar`) === hex);"""


def chromium():
    needs.module("selenium")
    webdriver = needs.module("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = needs.program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    service = webdriver.ChromeService(needs.program("chromedriver"))
    return webdriver.Chrome(options, service)


def firefox():
    needs.module("selenium")
    webdriver = needs.module("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = needs.program("firefox-esr")
    for flag in ("--headless", "--width=1400", "--height=900"):
        options.add_argument(flag)
    options.set_preference("network.proxy.type", 0)
    options.set_preference("network.dns.forceResolve", "127.0.0.1")
    return webdriver.Firefox(options, webdriver.FirefoxService(needs.program("geckodriver")))


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(str(url))
        wait_for(lambda: self.text("#count, #call-head").strip(), what="the page")

    def refresh(self):
        """Without waiting for its 5 s: the page refreshes when it comes back into view."""
        self.run("document.dispatchEvent(new Event('visibilitychange'))")

    def catch_up(self, site):
        """Refreshes, and waits until the site's present is shown."""
        self.refresh()
        script = "return new Date(1e3 * arguments[0]).toLocaleTimeString('en-GB')"
        self.shows("#status", self.run(script, site.now))

    def texts(self, selector):
        """Of what is shown. Read in one step, since the page may redraw at any time."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((e) => e.checkVisibility()).map((e) => e.innerText)"""
        return self.run(script, selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def shows(self, selector, text):
        wait_for(lambda: text in self.text(selector), what=f"{text!r} in {selector}")

    def in_sight(self, selector):
        script = """const box = document.querySelector(arguments[0]).getBoundingClientRect();
            return box.height > 0 && box.top < innerHeight && box.bottom > 0"""
        return self.run(script, selector)

    def focus_is(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def click(self, selector):
        self.point(selector, 0.5)

    def _mouse_at(self, selector, across, down):
        from selenium.webdriver import ActionChains

        spot, chain = self.run(_SPOT, selector, across, down), ActionChains(self.driver, duration=0)
        chain.w3c_actions.pointer_action.move_to_location(round(spot["x"]), round(spot["y"]))
        return chain

    def point(self, selector, across, down=None):
        """Clicks at a share of the element's width, and so many pixels down."""
        self._mouse_at(selector, across, down).click().perform()

    def hover(self, selector, across, down=None):
        self._mouse_at(selector, across, down).perform()

    def double_click(self, selector, across, down=None):
        self._mouse_at(selector, across, down).double_click().perform()

    def drag(self, selector, across, pixels, down=None):
        chain = self._mouse_at(selector, across, down).click_and_hold()
        chain.move_by_offset(pixels // 2, 0).move_by_offset(pixels // 2, 0).release().perform()

    def pinch(self, selector, apart, then_apart):
        """Two fingers, so many pixels either side of the element's middle."""
        spot = self.run(_SPOT, selector, 0.5, None)
        steps = [apart + (then_apart - apart) * step / 4 for step in range(5)]
        for kind, pixels in (("touchStart", apart), *(("touchMove", each) for each in steps)):
            points = [{**spot, "x": spot["x"] + way * pixels, "id": way + 1} for way in (-1, 1)]
            self.driver.execute_cdp_cmd(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points}
            )
        self.driver.execute_cdp_cmd(
            "Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []}
        )

    def pasted(self):
        """What is on the clipboard, by way of a field that is added for it."""
        from selenium.webdriver import ActionChains, Keys

        field = self.run("return document.body.appendChild(document.createElement('textarea'))")
        field.click()
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys("v").key_up(
            Keys.CONTROL
        ).perform()
        return self.run("arguments[0].remove(); return arguments[0].value", field)

    def tap(self, selector, across, down=None):
        spot = self.run(_SPOT, selector, across, down)
        for kind, points in (("touchStart", [spot]), ("touchEnd", [])):
            touch = {"type": kind, "touchPoints": points}
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", touch)

    def type(self, selector, keys):
        self.driver.find_element("css selector", selector).send_keys(keys)

    def press(self, keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(keys).perform()

    def strip(self, person, side):
        """How far down the timeline a strip lies, going by its label."""
        script = """const label = document.querySelectorAll(".lane .minor")[arguments[0]];
            const box = label.getBoundingClientRect();
            const over = document.querySelector("#lanes .u-over").getBoundingClientRect();
            return box.top + box.height / 2 - over.top"""
        return self.run(script, 2 * person + (side == "receiving"))

    def grade_at(self, across, down):
        """By the colour of the timeline's pixel."""
        return self.run(_GRADE, across, down)

    @contextlib.contextmanager
    def sized(self, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def errors(self):
        """Since the last call. Breaches of the security policy are among them."""
        return [e["message"] for e in self.driver.get_log("browser") if e["level"] == "SEVERE"]
