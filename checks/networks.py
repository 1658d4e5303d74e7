"""Compares the network readers and `convert` with pyAgrum.

pyAgrum 3.3.1 lets the first parent of an XDSL table vary fastest, where GeNIe has the last. It therefore gets
XDSL with the parents reversed, and two networks that exist both as GeNIe's XDSL and as BIF confirm the order.
"""

import gzip
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyagrum as gum
from common import parse_arguments, report_check

FORMATS = ["bif", "bifxml", "xdsl", "net"]
EXPECTED_ERRORS = {
    "carpo_agrum.bifxml": "sums to 0",
    "edex_agrum.bifxml": "not well-formed XML",
    "pinball_influence_diagram.xdsl": "influence diagram",
}
CONVERSION_SOURCES = [
    "data/networks/bif/child.bif",
    "data/networks/bif/hailfinder.bif",
    "data/networks/bif/water.bif",
    "data/networks/bif/munin1.bif",
    "data/networks/net/asia_amidst.net",
    "data/networks/net/golf_hugin_gui.net",
    "data/networks/net/test2_hugin_gui.net",
    "data/networks/xdsl/alarm_genie.xdsl",
    "data/networks/xdsl/hepar2_genie.xdsl",
    "data/networks/xmlbif/dog_problog.xml",
    "cases/awkward/classic-table.bif",
    "cases/awkward/rounded-rows.bif",
]
# pyAgrum reads BIF and NET as f32.
TOLERANCE = 1e-6


def run_convert(binary: Path, source: Path, target: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([binary, "convert", source, target], capture_output=True, text=True, check=False)


def convert_or_exit(binary: Path, source: Path, target: Path) -> Path:
    process = run_convert(binary, source, target)
    if process.returncode != 0:
        raise SystemExit(f"bagwatch convert {source} {target} failed:\n{process.stderr}")
    return target


def read_nodes(binary: Path, source: Path, temp_directory: Path) -> Any:
    return json.loads(convert_or_exit(binary, source, temp_directory / "model.json").read_text())["nodes"]


def encode_state(state: str) -> str:
    """Hex-encodes the state names that pyAgrum's BIF grammar rejects, such as `<5` or `Not Measured`."""
    return state if re.fullmatch(r"\w+", state) else "s" + state.encode().hex()


def encode_bif_states(bif: str) -> str:
    """Applies `encode_state` to the state lists and to the parent states of each table row."""

    def encode_match(match: re.Match[str]) -> str:
        return match[1] + ", ".join(encode_state(state.strip()) for state in match[2].split(","))

    return re.sub(r"(\] \{)([^}]*)", encode_match, re.sub(r"(\n +\()([^)]*)", encode_match, bif))


def load_with_pyagrum(path: Path) -> Any:
    """Loads `path`, after rewriting an XDSL file in place for pyAgrum."""
    if path.suffix == ".xdsl":
        tree = ElementTree.parse(path)
        for parents in tree.iter("parents"):
            parents.text = " ".join(reversed((parents.text or "").split()))
        # pyAgrum would name each node by its label.
        for node in tree.iter("node"):
            for name in node.findall("name"):
                name.text = node.attrib["id"]
        tree.write(path)
    return gum.loadBN(str(path))


def load_original(path: Path, temp_directory: Path) -> Any:
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    extension = {"xmlbif": "bifxml"}.get(path.parent.name, path.parent.name)
    copy = temp_directory / f"original.{extension}"
    # pyAgrum cannot read a document type declaration.
    text = re.sub(r"(?s)<!DOCTYPE.*?\]>", "", text)
    copy.write_text(encode_bif_states(text) if extension == "bif" else text)
    return load_with_pyagrum(copy)


def compute_table_difference(nodes: Any, network: Any, names: list[str], *, normalise: bool) -> float:
    """Returns the largest difference between the tables of `nodes` and those of `names` in pyAgrum's `network`."""
    if sorted(names) != sorted(network.names()):
        return np.inf
    names_by_id = {node["id"]: name for node, name in zip(nodes, names, strict=True)}
    differences = []
    for node, name in zip(nodes, names, strict=True):
        family = [names_by_id[parent] for parent in node.get("parents", [])] + [name]
        tensor = network.cpt(name)
        axes = list(reversed(tensor.names))
        if sorted(axes) != sorted(family):
            return np.inf
        rows = tensor.toarray().transpose([axes.index(member) for member in family])
        rows = rows.reshape(-1, len(node["states"]))
        if normalise:
            rows = rows / rows.sum(axis=1, keepdims=True)
        differences.append(np.abs(rows - np.array(node["table"])).max())
    return float(np.max(differences))


def list_ids(nodes: Any) -> list[str]:
    return [node["id"] for node in nodes]


def check_reading(binary: Path, path: Path, temp_directory: Path) -> bool:
    if path.name in EXPECTED_ERRORS:
        process = run_convert(binary, path, temp_directory / "rejected.json")
        is_rejected = process.returncode == 1 and EXPECTED_ERRORS[path.name] in process.stderr
        return report_check(is_rejected, f"{path.name} is rejected: {process.stderr.partition(chr(10))[0]}")
    nodes, network = read_nodes(binary, path, temp_directory), load_original(path, temp_directory)
    names = list_ids(nodes)
    difference = compute_table_difference(nodes, network, names, normalise=True)
    has_states = difference < np.inf and all(
        expected in (actual, encode_state(actual))
        for node, name in zip(nodes, names, strict=True)
        for actual, expected in zip(node["states"], network.variable(name).labels(), strict=True)
    )
    return report_check(has_states and difference < TOLERANCE, f"{path.name}: tables within {difference:.1e}")


def check_xdsl_against_bif(binary: Path, networks: Path, name: str, temp_directory: Path) -> bool:
    nodes = read_nodes(binary, networks / f"xdsl/{name}_genie.xdsl", temp_directory)
    bif_network = load_original(networks / f"bif/{name}.bif", temp_directory)
    difference = compute_table_difference(nodes, bif_network, list_ids(nodes), normalise=True)
    return report_check(difference < TOLERANCE, f"{name}: GeNIe's XDSL is within {difference:.1e} of the BIF")


def check_from_pyagrum(binary: Path, source: Path, extension: str, temp_directory: Path) -> bool:
    network, saved = load_original(source, temp_directory), temp_directory / f"saved.{extension}"
    gum.saveBN(network, str(saved))
    nodes = read_nodes(binary, saved, temp_directory)
    difference = compute_table_difference(nodes, network, list_ids(nodes), normalise=True)
    return report_check(
        difference < TOLERANCE, f"{source.name} as pyAgrum's {extension}: tables within {difference:.1e}"
    )


def convert_and_load(binary: Path, source: Path, extension: str, temp_directory: Path) -> tuple[Any, list[str]]:
    """Returns the converted file as pyAgrum loads it, and the converted name of each node of `source`."""
    target = convert_or_exit(binary, source, temp_directory / f"converted.{extension}")
    # The file must also load unmodified.
    gum.loadBN(str(target))
    before, after = read_nodes(binary, source, temp_directory), read_nodes(binary, target, temp_directory)
    if extension != "xdsl":
        return load_with_pyagrum(target), list_ids(after)[: len(before)]
    # XDSL alone reorders nodes. Those that it renames have their old ids as labels.
    renamed = {node.get("label"): node["id"] for node in after}
    return load_with_pyagrum(target), [name if name in list_ids(after) else renamed[name] for name in list_ids(before)]


def check_tables(binary: Path, source: Path, extension: str, temp_directory: Path) -> bool:
    network, names = convert_and_load(binary, source, extension, temp_directory)
    difference = compute_table_difference(read_nodes(binary, source, temp_directory), network, names, normalise=False)
    return report_check(difference < TOLERANCE, f"{source.name} as {extension}: tables within {difference:.1e}")


def check_marginals(binary: Path, directory: Path, model: str, extension: str, temp_directory: Path) -> bool:
    network, names = convert_and_load(binary, directory / model, extension, temp_directory)
    names_by_id = dict(zip(list_ids(read_nodes(binary, directory / model, temp_directory)), names, strict=True))
    differences = []
    for case in json.loads((directory / "expected.json").read_text()):
        if case["model"] == model:
            inference = gum.LazyPropagation(network)
            inference.setEvidence({names_by_id[node]: state for node, state in case["given"].items()})
            for node, states in case["marginals"].items():
                name = names_by_id[node]
                posterior = dict(zip(network.variable(name).labels(), inference.posterior(name).tolist(), strict=True))
                differences += [abs(posterior[state] - p) for state, p in states.items()]
    difference = float(np.max(differences))
    return report_check(difference < TOLERANCE, f"{model} as {extension}: marginals within {difference:.1e}")


def main() -> int:
    binary, shared_directory = parse_arguments()
    networks = shared_directory / "data/networks"
    files = sorted(path for path in networks.glob("*/*") if path.is_file())
    graphs = [("static", "dos-exec.yaml"), ("static", "zero-day.yaml"), ("awkward", "wide-or.yaml")]
    with tempfile.TemporaryDirectory() as directory:
        temp_directory = Path(directory)
        results = [report_check(len(files) > len(EXPECTED_ERRORS), f"{len(files)} networks to read")]
        results += [check_reading(binary, path, temp_directory) for path in files]
        results += [check_xdsl_against_bif(binary, networks, name, temp_directory) for name in ("hepar2", "win95pts")]
        for extension in FORMATS:
            results.append(check_from_pyagrum(binary, networks / "bif/insurance.bif", extension, temp_directory))
            results += [
                check_tables(binary, shared_directory / source, extension, temp_directory)
                for source in CONVERSION_SOURCES
            ]
            for cases, model in graphs:
                results.append(
                    check_marginals(binary, shared_directory / "cases" / cases, model, extension, temp_directory)
                )
            process = run_convert(
                binary, shared_directory / "cases/static/cyclic.yaml", temp_directory / f"cyclic.{extension}"
            )
            is_rejected = process.returncode == 1 and "cycle" in process.stderr
            results.append(report_check(is_rejected, f"cyclic.yaml as {extension} is rejected"))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
