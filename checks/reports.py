"""Opens each report in Chromium, offline, and checks its content, layout and controls.

Needs chromium and chromedriver on PATH. With BAGWATCH_SCREENSHOTS=DIRECTORY it also saves a light and a dark
screenshot of each. To cover another report, add a line to `iter_cases`.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from chromium import (
    EXAMPLES,
    FIND_LAYOUT_ERRORS,
    MARKUP_NAMES,
    read_console_errors,
    save_screenshots,
    set_theme,
    start_browser,
    write_large_case,
    write_markup_case,
)
from common import parse_arguments, report_check
from selenium.webdriver import Chrome, Keys
from selenium.webdriver.common.by import By

GET_COLOURS = """
return [...document.querySelector("svg").querySelectorAll("rect, path, line, polyline, circle, text")]
  .map((shape) => getComputedStyle(shape).fill + getComputedStyle(shape).stroke);
"""


@dataclass(frozen=True)
class Case:
    name: str
    arguments: list[object]
    has_slider: bool = False
    # Names that must appear verbatim in the page's text.
    expected_names: tuple[str, ...] = ()


def iter_cases(shared_directory: Path, directory: Path) -> Iterator[Case]:
    plant = EXAMPLES / "plant/model.yaml", EXAMPLES / "plant/events.csv"
    yield Case("detect-plant", ["detect", *plant, "--forecast", "72h"], has_slider=True)
    yield Case("explain-plant", ["explain", *plant, "--node", "jump-host"])
    yield Case("risk-plant", ["risk", plant[0], "--given", "pc-planner"])
    for model in sorted(EXAMPLES.glob("risk/*.yaml")):
        yield Case(f"risk-{model.stem}", ["risk", model])

    markup, names = write_markup_case(directory), tuple(MARKUP_NAMES)
    yield Case("detect-markup", ["detect", *markup, "--forecast", 3], has_slider=True, expected_names=names)
    yield Case("explain-markup", ["explain", *markup, "--node", MARKUP_NAMES[-1]], expected_names=names)
    yield Case(
        "risk-markup", ["risk", markup[0], "--given", MARKUP_NAMES[0], "--node", MARKUP_NAMES[-1]], expected_names=names
    )

    fox = shared_directory / "data/ait/fox/model.yaml", shared_directory / "data/ait/fox/alerts.csv.gz"
    yield Case("detect-ait", ["detect", *fox], has_slider=True)
    yield Case("explain-ait", ["explain", *fox, "--node", "intranet_server"])
    alarm = next(shared_directory.glob("data/networks/bif/alarm.bif*"))
    yield Case("risk-alarm", ["risk", alarm, "--given", "BP=LOW", "--given", "CVP=HIGH"])

    large = write_large_case(shared_directory, directory)
    yield Case("detect-large", ["detect", *large], has_slider=True)
    yield Case("risk-large", ["risk", large[0], "--samples", 10_000])

    yield from iter_study_cases("plant", *plant, directory)
    yield from iter_study_cases("markup", *markup, directory, expected_names=names[1:])
    yield from iter_study_cases("ait", *fox, directory)
    yield Case("advise-large", ["advise", *large, "--inspect", 40, "--reimage", 3])
    yield Case("evaluate-large", ["evaluate", *large, "--truth", directory / "truth.csv", "--by", "node"])
    yield from iter_paper_cases(directory)


def iter_study_cases(
    name: str, model: Path, log: Path, directory: Path, expected_names: tuple[str, ...] = ()
) -> Iterator[Case]:
    yield Case(
        f"sensitivity-{name}", ["sensitivity", model, "--events", log, "--trials", 5], expected_names=expected_names
    )
    learn: list[object] = ["learn", model, "--events", log, "--max-iterations", 2, "-o", directory / "learned.json"]
    yield Case(f"learn-{name}", learn, expected_names=expected_names)
    yield Case(f"evaluate-{name}", ["evaluate", model, "--runs", 5, "--by", "node"], expected_names=expected_names)
    yield Case(f"advise-{name}", ["advise", model, log])


def iter_paper_cases(directory: Path) -> Iterator[Case]:
    zero_day, paper10 = EXAMPLES / "risk/zero-day.yaml", EXAMPLES / "paper10/model.yaml"
    yield Case("sensitivity-zero-day", ["sensitivity", zero_day, "--target", "root(2)", "--threshold", 0.02])
    yield Case("samples-zero-day", ["samples", zero_day, "--target", "user(2)", "--max-records", 400, "--sweep"])
    yield Case("evaluate-paper", ["evaluate", paper10, "--paper", "--runs", 10])
    sweeps = ["--sweep", "inspect_policy=random,uncertain", "--sweep", "inspect=1,2,4,8"]
    yield Case("evaluate-sweeps", ["evaluate", paper10, "--runs", 10, *sweeps])
    records = directory / "records.csv"
    records.write_text("user(0),user(1),user(2)\n" + "1,1,0\n1,0,0\n1,0,0\n1,1,1\n" * 10)
    output = directory / "learned.json"
    yield Case("learn-records", ["learn", zero_day, "--records", records, "--method", "weighted", "-o", output])


def check_slider(browser: Chrome) -> Iterator[str]:
    slider, figure = (browser.find_element(By.CSS_SELECTOR, selector) for selector in (".slider input", "svg"))
    last = figure.screenshot_as_png
    slider.send_keys(Keys.HOME)
    if figure.screenshot_as_png == last:
        yield "the slider does not change the figure"


def check_sorting(browser: Chrome) -> Iterator[str]:
    for heading in browser.find_elements(By.XPATH, "//th[.='Probability']/button")[:1]:
        for descending in (True, False):
            heading.send_keys(Keys.ENTER)
            cells = browser.execute_script(
                "const index = arguments[0].parentElement.cellIndex;"
                "return [...arguments[0].closest('table').tBodies[0].rows].map((row) => row.cells[index].textContent)",
                heading,
            )
            numbers = [float(cell.split("%")[0].lstrip("<>")) for cell in cells]
            if numbers != sorted(numbers, reverse=descending):
                yield "the table does not sort"


def check_saved_figure(browser: Chrome, first: Path) -> Iterator[str]:
    """Compares the dark theme colours of the first figure and its SVG file. Navigates away from the page."""
    set_theme(browser, "dark")
    in_page = browser.execute_script(GET_COLOURS)
    browser.get(first.as_uri())
    if browser.execute_script(GET_COLOURS) != in_page:
        yield f"{first.name} has other colours than the page"
    set_theme(browser, "light")


def check_report(browser: Chrome, binary: Path, case: Case, directory: Path) -> Iterator[str]:
    page, plots = directory / f"{case.name}.html", directory / case.name
    command = [str(binary), *map(str, case.arguments)]
    process = subprocess.run([*command, "--report", page, "--plots", plots], capture_output=True, check=False)
    if process.returncode != 0:
        yield process.stderr.decode()
        return
    if process.stdout != subprocess.run(command, capture_output=True, check=True).stdout:
        yield "the report changes stdout"
    browser.get(page.as_uri())
    save_screenshots(browser, case.name)
    saved = [ElementTree.parse(path) for path in plots.glob("*.svg")]
    if not saved or len(saved) != len(browser.find_elements(By.TAG_NAME, "figure")):
        yield f"{len(saved)} figures were saved"
    yield from browser.execute_script(FIND_LAYOUT_ERRORS)
    text = browser.execute_script("return document.querySelector('main').textContent")
    yield from (f"{name} is not shown as text" for name in case.expected_names if name not in text)
    if len(browser.find_elements(By.CSS_SELECTOR, "script, img, b, i, [src], [href]")) != 1:
        yield "the page has elements that it should not"
    if case.has_slider:
        yield from check_slider(browser)
    yield from check_sorting(browser)
    yield from read_console_errors(browser)
    yield from check_saved_figure(browser, next(plots.glob("1-*.svg")))


def main() -> None:
    binary, shared_directory = parse_arguments()
    passed = []
    with tempfile.TemporaryDirectory() as directory, start_browser() as browser:
        browser.set_network_conditions(offline=True, latency=0, throughput=0)
        for case in iter_cases(shared_directory, Path(directory)):
            errors = list(check_report(browser, binary, case, Path(directory)))
            passed.append(report_check(not errors, "\n     ".join([case.name, *errors])))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
