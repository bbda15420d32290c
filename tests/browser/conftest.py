"""A dashboard, and a browser to look at it. A test file that uses the first has the fixture `federation`."""

import pathlib
import shutil
import sys

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

TESTS = pathlib.Path(__file__).parents[1]
sys.path += [str(TESTS / "interop"), str(TESTS / "steward")]

from federation import wait_until  # noqa: E402

pytest_plugins = ["shared_fixtures"]


@pytest.fixture
def dashboard(federation):
    def start(name, *flags):
        federation.start(name, "dashboard", *(flags or ["--kit", federation.folder / "kits" / name]))
        return wait_until(lambda: federation.log(name).endswith("\n") and federation.log(name).strip())

    return start


@pytest.fixture
def browser(tmp_path):
    if not shutil.which("chromedriver"):
        pytest.skip("Chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    for flag in ["headless", "no-sandbox", "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield Page(driver)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def read(self, selector, what="textContent"):
        return self.driver.execute_script(f"return document.querySelector(arguments[0])?.{what} ?? ''", selector)

    def shows(self, selector, text):
        wait_until(lambda: text in self.read(selector))

    def press(self, selector, key=Keys.ENTER):
        wait_until(lambda: self.read(selector, "isConnected"))
        self.read(selector, "focus()")
        webdriver.ActionChains(self.driver).send_keys(key).perform()

    def set_width(self, width):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def fits_laptop_and_phone(self):
        for width in [375, 1280]:
            self.set_width(width)
            assert self.read("html", "scrollWidth") <= width

    def points(self):
        return int(self.read('.curve[data-name^="test"]', "dataset.points") or 0)
