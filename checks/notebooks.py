"""Runs every notebook with the installed package, and fails on an error or on stored outputs."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).resolve().parent.parent / "notebooks"


def main() -> None:
    for path in sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        if any(cell.get("outputs") for cell in notebook.cells):
            raise SystemExit(f"{path.name} is stored with outputs; clear them")
        NotebookClient(notebook, timeout=120, resources={"metadata": {"path": NOTEBOOK_DIRECTORY}}).execute()
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        figure_count = sum(output.get("data", {}).get("text/html", "").count("<img ") for output in outputs)
        if not figure_count:
            raise SystemExit(f"{path.name} drew no figure")
        print(f"{path.name}: {len(outputs)} outputs, {figure_count} figures")


if __name__ == "__main__":
    main()
