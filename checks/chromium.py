"""Helpers for the browser checks. They need chromium and chromedriver on PATH."""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MARKUP_NAMES = ["<script>alert(1)</script>", "</script><b>", "\"'><img src=x>", "a|b&amp;]]></svg>"]
FLAGS = ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking")
OFFLINE_FLAGS = ("disable-component-update", "disable-sync")

# Returns an error for each text element that overflows its figure or overlaps another.
FIND_LAYOUT_ERRORS = """
const errors = [];
for (const figure of document.querySelectorAll("svg.figure")) {
  const frame = figure.getBoundingClientRect();
  const texts = [...figure.querySelectorAll("text")]
    .map((text) => [text.textContent.trim(), text.getBoundingClientRect()]);
  texts.forEach(([content, a], index) => {
    if (!content) return;
    if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1 || a.bottom > frame.bottom + 1)
      errors.push(`cut off: ${content}`);
    for (const [otherContent, b] of texts.slice(0, index))
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
          && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3)
        errors.push(`overlap: ${content} and ${otherContent}`);
  });
}
return errors;
"""


def write_markup_case(directory: Path) -> tuple[Path, Path]:
    model, log = directory / "<i>model.json", directory / "markup.jsonl"
    nodes = [{"id": name, "label": name, "external": 0.01 * (name == MARKUP_NAMES[0])} for name in MARKUP_NAMES]
    edges = [{"from": a, "to": b, "p": 0.2, "source": a} for a, b in zip(MARKUP_NAMES, MARKUP_NAMES[1:], strict=False)]
    sensors = [{"id": "ids", "false_alarm": 0.01, "miss": 0.5, "watches": "all"}]
    model.write_text(json.dumps({"version": 1, "nodes": nodes, "edges": edges, "sensors": sensors}))
    alerts = [(step, name) for first, name in enumerate(MARKUP_NAMES, 3) for step in range(first, 10)]
    rows = [{"step": step, "node": name, "rule": name, "sensor": "ids"} for step, name in alerts]
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return model, log


def write_large_case(shared_directory: Path, directory: Path) -> tuple[Path, Path]:
    """Writes a model of 10,000 hosts, a log of 200 steps and its truth.csv."""
    generator = shared_directory / "reference/make_case.py"
    subprocess.run([sys.executable, generator, "subnets", "soc", "10000", "200", "1", directory], check=True)
    return directory / "model.json", directory / "events.csv"


def start_browser() -> Chrome:
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not driver:
        raise SystemExit("chromium and chromedriver must be on PATH")
    options = ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*FLAGS, *OFFLINE_FLAGS, "window-size=1200,900"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root otherwise.
    return Chrome(options, ChromeService(driver))


def set_theme(browser: Chrome, theme: str) -> None:
    features = [{"name": "prefers-color-scheme", "value": theme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def save_screenshots(browser: Chrome, name: str) -> None:
    """Saves a screenshot in each theme, if BAGWATCH_SCREENSHOTS names a directory."""
    if not (directory := os.environ.get("BAGWATCH_SCREENSHOTS")):
        return
    for theme in ("dark", "light"):
        set_theme(browser, theme)
        screenshot = browser.execute_cdp_cmd("Page.captureScreenshot", {"captureBeyondViewport": True})
        Path(directory, f"{name}-{theme}.png").write_bytes(base64.b64decode(screenshot["data"]))


def read_console_errors(browser: Chrome) -> list[str]:
    """Returns the console messages logged since the last call."""
    return [f"console: {entry['message']}" for entry in browser.execute("getLog", {"type": "browser"})["value"]]
