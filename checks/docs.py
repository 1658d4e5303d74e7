"""Runs each page's commands in order, in a copy of the examples, and compares what they print with what it shows.

Blocks marked `sh` or `console` are commands. Named options must exist, and links must resolve.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from common import parse_arguments, report_check

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*/*.md"))]
BLOCK = re.compile(r"^```(sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These build, test, time or fuzz the checkout. `.ci/run` builds and tests it, and the rest take too long.
CHECKOUT_COMMAND = re.compile(r"(cargo (?!run --release --)|\./test|pip |python3? (checks|benches)/|benches/|fuzz/)")
# These need root, and change the machine.
ROOT_COMMAND = re.compile(r"sudo ")


def parse_code_blocks(text: str) -> tuple[list[str], list[str]]:
    commands: list[str] = []
    expected_lines: list[str] = []
    for kind, body in BLOCK.findall(text):
        for line in body.replace("\\\n", " ").splitlines():
            if kind == "sh" or line.startswith("$ "):
                commands.append(line.removeprefix("$ ").replace("cargo run --release --", "bagwatch"))
            elif line.strip() not in ("", "..."):
                expected_lines.append(line.rstrip())
    return [line for line in commands if not (CHECKOUT_COMMAND.match(line) or ROOT_COMMAND.match(line))], expected_lines


def run_page(binary: Path, page: Path) -> bool:
    commands, expected_lines = parse_code_blocks(page.read_text())
    if not commands:
        return True
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile("w+") as output:
        shutil.copytree(ROOT / "examples", Path(directory, "examples"))
        # A page's service must not take up the caller's token, or call the caller's webhook.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BAGWATCH_")}
        environment |= {"PATH": f"{binary.parent}:{os.environ['PATH']}", "HOME": directory}
        script = ["bash", "-e", "-o", "pipefail", "-c", "\n".join(commands)]
        shell = subprocess.Popen(script, cwd=directory, env=environment, stdout=output, stderr=output, process_group=0)
        try:
            status = shell.wait(timeout=300)
        finally:
            # A page may leave a service running.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        actual_output = output.read()
    missing = [line for line in expected_lines if line not in actual_output]
    if status != 0 or missing:
        print(actual_output[-3000:], *(f"not printed: {line}" for line in missing), sep="\n")
    return report_check(status == 0 and not missing, f"{page.relative_to(ROOT)}: {len(commands)} commands")


def check_options_exist(binary: Path) -> bool:
    def get_help(*arguments: str) -> str:
        return subprocess.run([binary, *arguments, "--help"], capture_output=True, text=True, check=True).stdout

    names = [name for name in re.findall(r"^  ([a-z]+)  ", get_help(), re.MULTILINE) if name != "help"]
    helps = {name: set(re.findall(r"--[a-z-]+", get_help(name))) for name in names}
    usages = (usage for page in PAGES for usage in re.findall(r"bagwatch ([a-z]+) ([^`\n&>]*)", page.read_text()))
    named = {(name, option) for name, rest in usages if name in helps for option in re.findall(r"--[a-z-]+", rest)}
    unknown = sorted((name, option) for name, option in named if option not in helps[name])
    return report_check(
        not unknown and len(named) > 30, f"{len(named)} options are named, and these are unknown: {unknown}"
    )


def check_links() -> bool:
    def list_anchors(page: Path) -> set[str]:
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    return report_check(not broken, f"broken links: {broken}")


def main() -> None:
    binary, _ = parse_arguments()
    passed = [*(run_page(binary, page) for page in PAGES), check_options_exist(binary), check_links()]
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
