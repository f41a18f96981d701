import shutil
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait
from service.warm_worker import in_a_process

from periop import synthetic_cohort
from periop.service.app import create_app
from periop.service.server import address_of, listen, server_for
from periop.service.uploads import routes

SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"},
    "laptop": {"viewport": {"width": 1366, "height": 650}},
}
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def app():
    return create_app()


@pytest.fixture(scope="session")
def client_for():
    return lambda app: TestClient(app, base_url="http://localhost")


@pytest.fixture(scope="session")
def client(app, client_for):
    return client_for(app)


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    path = tmp_path_factory.mktemp("cohort") / "operations.csv"
    synthetic_cohort(2500, seed=1).write_csv(path)
    return path


@contextmanager
def running(app):
    server = server_for(app)
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = address_of(listener)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join(60)
            assert not thread.is_alive(), "The server did not stop"


@pytest.fixture(scope="session")
def stop():
    """Asks a server's process to stop. One that does not is killed, or leaving Popen would wait for ever."""

    def stop_process(process):
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()

    return stop_process


@pytest.fixture(scope="module")
def serve():
    """Starts an app on a free loopback port, and gives its address."""
    with ExitStack() as servers:
        yield lambda app: servers.enter_context(running(app))


@pytest.fixture(scope="module")
def address(app, serve):
    return serve(app)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "The browser tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


class Firefox:
    """Playwright drives only its own build of Firefox, so the real one is driven by Selenium."""

    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def goto(self, url):
        self.driver.get(url)

    def find(self, selector, text=""):
        """The first element that is shown and holds the text, once there is one. It has click and send_keys."""

        def shown(driver):
            found = driver.find_elements("css selector", selector)
            return next((each for each in found if each.is_displayed() and text in each.text), None)

        waiting = WebDriverWait(self.driver, PATIENCE_MS / 1000, 0.1, [StaleElementReferenceException])
        return waiting.until(shown, message=f"No {selector} with {text!r}")


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    """One window for every test. What a page downloads goes to its ``downloads`` folder."""
    program, geckodriver = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
    assert program, "The browser tests need firefox on the PATH"
    options, downloads = webdriver.FirefoxOptions(), tmp_path_factory.mktemp("downloads")
    # conda-forge puts a script on the PATH, and geckodriver wants the program itself.
    beside = Path(program).resolve().with_name("FirefoxApp") / "firefox"
    options.binary_location = str(beside) if beside.exists() else program
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    # Debian has no geckodriver. Without one on the PATH, Selenium fetches its own.
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        yield Firefox(driver, downloads)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it breaks its content policy, throws, or asks another server."""
    faults = []

    def open_page(url, screen="phone"):
        context = contexts.enter_context(
            browser.new_context(**SCREENS[screen], permissions=["clipboard-read", "clipboard-write"])
        )
        page, origin = context.new_page(), url.rpartition("/")[0]
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda sent: (origin not in sent.url or "?" in sent.url) and faults.append(sent.url)
        )
        page.goto(url)
        return page

    with ExitStack() as contexts:
        yield open_page
    assert not faults


@pytest.fixture(scope="session")
def check_usable():
    """No violation that axe can find, nothing wider than the screen, and no small touch target."""
    axe = Axe()

    def check(page):
        page.wait_for_load_state()
        page.locator("[aria-busy=true]").first.wait_for(state="detached")  # what is out of date is faint
        violations = axe.run(page, options={"resultTypes": ["violations"], "preload": False}).response[
            "violations"
        ]
        assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        small = page.locator("button, select, summary, .option, input[type=text]").evaluate_all(
            "all => all.filter(e => e.checkVisibility() && e.offsetHeight < 40).map(e => e.outerHTML)"
        )
        assert small == []

    return check


@pytest.fixture(scope="session")
def tab_to():
    """Presses Tab until the focus is in the element, as someone without a mouse would."""

    def press(page, selector):
        for _ in range(80):
            if page.evaluate("selector => Boolean(document.activeElement.closest(selector))", selector):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"The keyboard cannot reach {selector}")

    return press


@pytest.fixture
def warm_worker(request, monkeypatch):
    if "firefox" not in request.fixturenames:
        monkeypatch.setattr(routes, "_in_a_process", in_a_process)
