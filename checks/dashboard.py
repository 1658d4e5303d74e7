"""Starts the service on loopback, and uses its dashboard in Chromium as an analyst would.

With BAGWATCH_SCREENSHOTS=DIRECTORY it also saves a light and a dark screenshot of each view.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chromium import (
    EXAMPLES,
    FIND_LAYOUT_ERRORS,
    MARKUP_NAMES,
    read_console_errors,
    save_screenshots,
    start_browser,
    write_large_case,
    write_markup_case,
)
from common import parse_arguments, report_check
from selenium.webdriver import ActionChains, Chrome, Keys
from selenium.webdriver.common.by import By
from server_process import TOKEN, ServerProcess, wait_until

TIMEOUT = 90
WIDE, NARROW = (1440, 900), (390, 800)


class CheckError(Exception):
    pass


def expect_within_timeout(description: str, condition: Callable[[], object]) -> None:
    if not wait_until(condition, TIMEOUT):
        raise CheckError(description)
    report_check(True, description)


def expect_none(description: str, errors: object) -> None:
    if errors:
        raise CheckError(f"{description}: {errors}")
    report_check(True, description)


def post_log(service: ServerProcess, log: bytes) -> None:
    if (response := service.send_request("/api/v1/events", log)).status != 200:
        raise CheckError(f"a batch was rejected: {response.body.decode()}")


def post_events(service: ServerProcess, *events: object) -> None:
    post_log(service, "".join(json.dumps(event) + "\n" for event in events).encode())


@dataclass
class Dashboard:
    browser: Chrome

    def get_text(self, selector: str) -> str:
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent).join('\\n')"
        return str(self.browser.execute_script(script, selector))

    def expect_text(self, description: str, selector: str, expected: str = "") -> None:
        expect_within_timeout(description, lambda: (text := self.get_text(selector)) and expected in text)

    def click(self, selector: str) -> None:
        wait_until(lambda: self.browser.find_elements(By.CSS_SELECTOR, selector), TIMEOUT)
        self.browser.find_element(By.CSS_SELECTOR, selector).click()

    def press(self, *keys: str) -> None:
        ActionChains(self.browser).send_keys(*keys).perform()

    def get_probability(self, node: str) -> float:
        return float(self.get_text(f'#hosts [data-node="{node}"] .probability').strip("<>%"))

    def record_action(self, action: str) -> None:
        self.click(f"[data-action={action}]")
        save_screenshots(self.browser, f"ask-{action}")
        self.click("[data-do=confirm]")

    def resize(self, size: tuple[int, int]) -> None:
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def check_view(self, name: str) -> None:
        """Waits for the view's slow fragments, and checks its layout on both screens."""
        empty = "return document.querySelector('[data-view]:not([hidden]) .slow:empty')"
        expect_within_timeout(f"{name}: every fragment loads", lambda: not self.browser.execute_script(empty))
        errors = self.browser.execute_script(FIND_LAYOUT_ERRORS) + self.get_text("main .note").splitlines()
        for size, suffix in ((NARROW, "-narrow"), (WIDE, "")):
            self.resize(size)
            if self.browser.execute_script("return document.documentElement.scrollWidth > innerWidth"):
                errors.append(f"wider than {size[0]} pixels")
            save_screenshots(self.browser, name + suffix)
        expect_none(f"{name}: no layout, analysis or console errors", errors + read_console_errors(self.browser))

    @contextmanager
    def sign_in(self, service: ServerProcess) -> Iterator[None]:
        self.browser.get(f"http://{service.wait_for_address()}")
        self.press(TOKEN, Keys.ENTER)
        self.expect_text("the token signs in", "#hosts .host")
        yield
        self.browser.get("about:blank")
        read_console_errors(self.browser)


def check_wrong_token(dashboard: Dashboard, service: ServerProcess) -> None:
    dashboard.browser.get(f"http://{service.wait_for_address()}")
    dashboard.press("wrong", Keys.ENTER)
    dashboard.expect_text("a wrong token is rejected", "#sign-in-error", "not the token")
    save_screenshots(dashboard.browser, "sign-in")
    expect_none("it shows nothing", dashboard.get_text("#hosts") + dashboard.get_text("#answer"))
    expect_none(
        "only the 401 is logged", [line for line in read_console_errors(dashboard.browser) if "401" not in line]
    )


def check_plant(dashboard: Dashboard, service: ServerProcess) -> None:
    dashboard.expect_text("an empty store says how to send an event", "#first-event", "pc-accounts")
    dashboard.check_view("empty")
    post_log(service, (EXAMPLES / "plant/events.csv").read_bytes())
    dashboard.expect_text("the answer follows the log", "#answer", "2 nodes are probably compromised")
    dashboard.expect_text("the history follows", "#history", "14:25")
    dashboard.expect_text("the advice follows", "#advice", "Reimage jump-host")
    dashboard.check_view("plant")
    dashboard.browser.find_element(By.CSS_SELECTOR, "#range").send_keys("6")
    dashboard.expect_text("a range can be chosen", "#history", "Covers 6 h")
    dashboard.click("#history [data-node=engineering]")
    dashboard.expect_text("the graph leads to a host", "#host-head h2", "engineering")

    dashboard.press("/", "10.2.0.8")
    expect_within_timeout(
        "a search finds a host by its address", lambda: dashboard.get_text("#hosts .name") == "jump-host"
    )
    dashboard.press(Keys.ENTER)
    dashboard.expect_text("the keyboard opens it, with its route", "#explanation", "from pc-planner")
    dashboard.check_view("plant-host")
    dashboard.press("/", *[Keys.BACKSPACE] * 8)
    dashboard.expect_text("the list comes back", "#hosts", "web-portal")

    row = dashboard.browser.find_element(By.CSS_SELECTOR, "#hosts [data-node=web-portal]")
    get_view_state = """const [row] = arguments;
        return [document.activeElement === row, String(getSelection()), document.querySelector("main").scrollTop]"""
    dashboard.browser.execute_script(
        """getSelection().selectAllChildren(document.querySelector("#host-head h2"));
        arguments[0].focus(); document.querySelector("main").scrollTop = 300""",
        row,
    )
    before, rank = (
        dashboard.get_probability("web-portal"),
        dashboard.get_text("#hosts .name").splitlines().index("web-portal"),
    )
    alert = {"time": "2026-03-04T14:22:00Z", "node": "web-portal", "rule": "Web shell", "severity": "critical"}
    post_events(service, alert)
    expect_within_timeout(
        "a posted alert raises its host", lambda: dashboard.get_probability("web-portal") > 10 * before
    )
    expect_none("and changes the ranking", dashboard.get_text("#hosts .name").splitlines().index("web-portal") >= rank)
    view_state = dashboard.browser.execute_script(get_view_state, row)
    expect_none("focus, selection and scroll stay", view_state != [True, "jump-host", 300] and view_state)

    dashboard.record_action("reimage")
    expect_within_timeout("a reimage lowers the probability", lambda: dashboard.get_probability("jump-host") < 6)
    dashboard.click("nav a[href='#journal']")
    dashboard.expect_text("the journal has it", "#journal li:first-child", "jump-host Reimaged")
    dashboard.click("#journal li:first-child [data-do=withdraw]")
    expect_within_timeout(
        "withdrawing it brings the probability back", lambda: dashboard.get_probability("jump-host") > 99
    )
    dashboard.expect_text("and can be taken back", "#journal li:first-child", "Restore")
    dashboard.check_view("plant-journal")
    dashboard.click("#journal [data-do=restore]")
    expect_within_timeout("restoring it lowers it again", lambda: dashboard.get_probability("jump-host") < 6)

    dashboard.click("#hosts [data-node=hmi]")
    dashboard.expect_text("an unwatched host says so", "#host-head", "No sensor watches it")
    dashboard.record_action("confirmed")
    expect_within_timeout("a confirmation is certain", lambda: dashboard.get_probability("hmi") >= 99.9)
    dashboard.click("#toast button")
    dashboard.expect_text("undone, its host stays flagged", "#hosts .flagged", "hmi")
    dashboard.record_action("close")
    expect_within_timeout("until someone closes the flag", lambda: "hmi" not in dashboard.get_text("#hosts .flagged"))
    dashboard.check_view("plant-closed")


def check_error_banners(dashboard: Dashboard, service: ServerProcess, model: Path) -> None:
    post_events(service, json.loads(dashboard.get_text("#first-event")), {"time": "soon", "node": "hmi"})
    dashboard.expect_text("the suggested first event is taken", "#answer", "UTC")
    dashboard.expect_text("a bad line gets a banner", "#banners", "1 event could not be used")
    dashboard.expect_text("so does a silent source", "#banners", "went silent")
    model.write_text("version: 1\nnodes: [")
    dashboard.expect_text("and a broken model", "#component-errors", model.name)
    dashboard.click("nav a[href='#sources']")
    dashboard.check_view("errors")
    dashboard.record_action("forget")
    dashboard.expect_text("a source can be forgotten", "#sources", "No source")
    service.process.kill()
    expect_within_timeout("a lost connection is shown", dashboard.browser.find_element(By.ID, "lost").is_displayed)
    save_screenshots(dashboard.browser, "lost")


def check_escaping(dashboard: Dashboard, service: ServerProcess, log: Path) -> None:
    post_log(service, log.read_bytes() + json.dumps({"step": MARKUP_NAMES[0], "node": MARKUP_NAMES[1]}).encode())
    dashboard.expect_text("the log is taken", "#answer", "4 nodes are probably")
    dashboard.expect_text("the history names hosts as text", "#history", MARKUP_NAMES[2])
    dashboard.check_view("markup")
    for row in dashboard.browser.find_elements(By.CSS_SELECTOR, "#hosts .host"):
        name = row.find_element(By.CLASS_NAME, "name").text
        row.click()
        for selector in ("#host-head h2", "#host-alerts .what", "#explanation .answer"):
            dashboard.expect_text(f"{selector} has {name} as text", selector, name)
        dashboard.record_action("clear")
        dashboard.expect_text("a verdict on it reaches the journal", "#host-journal", "Inspected")
    dashboard.click("nav a[href='#journal']")
    dashboard.check_view("markup-journal")
    for name in MARKUP_NAMES:
        dashboard.expect_text(f"the journal has {name} as text", "#journal", name)
    dashboard.expect_text("so has what was set aside", "#set-aside", MARKUP_NAMES[1])
    markup = "body script, body b, img:not([src='assets/icon.svg'])"
    expect_none("no name became an element", dashboard.browser.find_elements(By.CSS_SELECTOR, markup))


def check_office(dashboard: Dashboard, service: ServerProcess) -> None:
    post_log(service, (EXAMPLES / "office/eve.json").read_bytes())
    dashboard.expect_text("Suricata's alerts flag a host", "#advice", "Reimage")
    dashboard.check_view("office")
    dashboard.click("#hosts .host")
    dashboard.check_view("office-host")
    dashboard.record_action("dismiss")
    expect_within_timeout("a false positive clears it", lambda: dashboard.get_probability("web") < 50)


def check_large_model(dashboard: Dashboard, service: ServerProcess, log: Path) -> None:
    post_log(service, log.read_bytes())
    dashboard.expect_text("10,000 hosts are ranked", "#answer", "step 200")
    dashboard.expect_text("and drawn", "#history", "to 200")
    dashboard.check_view("large")
    done = threading.Event()

    def keep_posting() -> None:
        for node in service.send_request("/api/v1/state").json()["probability"]:
            if done.wait(0.1):
                return
            post_events(service, {"step": 201, "node": node})

    sender = threading.Thread(target=keep_posting)
    sender.start()
    try:
        expect_within_timeout(
            "the history moves on while events keep coming", lambda: "to 201" in dashboard.get_text("#history")
        )
        dashboard.click("#hosts .host")
        dashboard.expect_text("and a host is explained", "#explanation .answer")
        dashboard.expect_text("and advised on", "#host-advice p")
    finally:
        done.set()
        sender.join()
    dashboard.check_view("large-host")


def run_checks(dashboard: Dashboard, binary: Path, shared_directory: Path, directory: Path) -> None:
    model = Path(shutil.copy(EXAMPLES / "plant/model.yaml", directory))
    with ServerProcess(binary, model, directory / "plant", "--pace", "events") as service:
        check_wrong_token(dashboard, service)
        with dashboard.sign_in(service):
            check_plant(dashboard, service)
    with (
        ServerProcess(binary, model, directory / "errors", "--silent-after", "2s") as service,
        dashboard.sign_in(service),
    ):
        check_error_banners(dashboard, service, model)

    model, log = write_markup_case(directory)
    with ServerProcess(binary, model, directory / "markup") as service, dashboard.sign_in(service):
        check_escaping(dashboard, service, log)

    model, scan, reach = directory / "office.yaml", EXAMPLES / "office/scan.nessus", EXAMPLES / "office/reach.csv"
    subprocess.run([binary, "import", scan, "--reach", reach, "-o", model], check=True, capture_output=True)
    with ServerProcess(binary, model, directory / "office", "--pace", "events") as service, dashboard.sign_in(service):
        check_office(dashboard, service)

    model, log = write_large_case(shared_directory, directory)
    with ServerProcess(binary, model, directory / "large") as service, dashboard.sign_in(service):
        check_large_model(dashboard, service, log)


def main() -> None:
    binary, shared_directory = parse_arguments()
    with tempfile.TemporaryDirectory() as directory, start_browser() as browser:
        dashboard = Dashboard(browser)
        dashboard.resize(WIDE)
        try:
            run_checks(dashboard, binary, shared_directory, Path(directory))
        except CheckError as error:
            save_screenshots(browser, "error")
            report_check(False, "\n     ".join([str(error), *read_console_errors(browser)]))
            sys.exit(1)


if __name__ == "__main__":
    main()
