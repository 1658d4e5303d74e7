"""Times `bagwatch sensitivity` against pyAgrum, and checks that their trials have the same distribution."""

import itertools
import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from harness import Benchmark, format_duration, print_header, print_row

SCALE = 0.1
TRIAL_COUNT = 1_000_000
PEER_TRIAL_COUNT = 3_000


def write_as_tables(model_file: Path, bif_file: Path) -> None:
    """Writes an acyclic attack graph for pyAgrum, with `compromised` as each node's first state."""
    model = yaml.safe_load(model_file.read_text())
    names = {node["id"]: f"n{index}" for index, node in enumerate(model["nodes"])}
    lines = ["network graph {}"]
    lines += [f"variable {name} {{ type discrete [2] {{ yes, no }}; }}" for name in names.values()]
    for node in model["nodes"]:
        edges = [edge for edge in model["edges"] if edge["to"] == node["id"]]
        parents = " | " + ", ".join(names[edge["from"]] for edge in edges) if edges else ""
        lines.append(f"probability ( {names[node['id']]}{parents} ) {{")
        for states in itertools.product(("yes", "no"), repeat=len(edges)):
            probabilities = [edge["p"] * (state == "yes") for edge, state in zip(edges, states, strict=True)]
            exploit_probability = (
                math.prod(probabilities) if node.get("gate") == "and" else 1 - math.prod(1 - p for p in probabilities)
            )
            p = 1 - (1 - node.get("external", 0)) * (1 - exploit_probability)
            lines.append(f"{'(' + ', '.join(states) + ')' if edges else 'table'} {p:.9f}, {1 - p:.9f};")
        lines.append("}")
    bif_file.write_text("\n".join(lines) + "\n")


def assert_same_distribution(summary: dict[str, float], peer_samples: Any) -> None:
    """The mean and quantiles in `summary` must lie within four standard errors of pyAgrum's."""
    assert abs(peer_samples.mean() - summary["mean"]) < 4 * summary["sd"] / len(peer_samples) ** 0.5, (
        summary,
        peer_samples.mean(),
    )
    for key, level in (("p05", 0.05), ("p50", 0.5), ("p95", 0.95)):
        below = np.mean(peer_samples <= summary[key])
        assert abs(below - level) < 4 * (level * (1 - level) / len(peer_samples)) ** 0.5, (key, below)


def compare_with_pyagrum(bench: Benchmark, model: Path, target: str, nodes: list[str], directory: Path) -> None:
    network, names = model, [target, *nodes]
    if model.suffix == ".yaml":
        network = directory / "graph.bif"
        write_as_tables(model, network)
        ids = [node["id"] for node in yaml.safe_load(model.read_text())["nodes"]]
        names = [f"n{ids.index(name)}" for name in names]
    sensitivity = bench.import_reference("peers").sensitivity
    seconds, peer_samples = sensitivity(network, names[0], names[1:], SCALE, PEER_TRIAL_COUNT, bench.seed)

    def build_arguments(file: Path, selected_nodes: list[str], trials: int) -> list[object]:
        arguments = [
            "sensitivity",
            file,
            f"--target={selected_nodes[0]}",
            *(f"--node={name}" for name in selected_nodes[1:]),
        ]
        return [*arguments, "--noise=normal", f"--scale={SCALE}", f"--trials={trials}", "--format=json"]

    # A gate's rows are its edges, so only the tabular network is perturbed in the same way as pyAgrum's.
    tabular_result = json.loads(bench.run(*build_arguments(network, names, 100_000), repeats=1).output)
    assert_same_distribution(tabular_result["studies"][0]["probability"], peer_samples)
    run = bench.run(*build_arguments(model, [target, *nodes], TRIAL_COUNT))
    study_count = len(json.loads(run.output)["studies"])
    trial_seconds, peer_trial_seconds = run.seconds / TRIAL_COUNT, seconds / PEER_TRIAL_COUNT
    ratios = f"{peer_trial_seconds / trial_seconds * study_count:,.0f}x", f"{peer_trial_seconds / trial_seconds:,.0f}x"
    print_row(
        f"{model.stem}, {target}",
        " ".join(nodes),
        format_duration(peer_trial_seconds),
        format_duration(trial_seconds / study_count),
        *ratios,
    )


def measure_sampled_models(bench: Benchmark, directory: Path) -> None:
    """Times the default study of the highest-risk node, in models that need sampled inference."""
    models = {}
    for source in ("alerts/suricata-eve/cptc2017-team5.eve.json", "graphs/bloodhound/specterops-ad_sampledata.zip"):
        name = Path(source).name
        models[name] = directory / f"{name}.yaml"
        bench.run("import", bench.shared_directory / "data" / source, "-o", models[name], repeats=1)
    for nodes in (200, 2_000):
        bench.import_reference("make_case").write("subnets", "soc", nodes, 1, bench.seed, directory / str(nodes))
        models[f"subnets, {nodes:,} hosts"] = directory / str(nodes) / "model.json"
    print_header("model", "nodes", "risk", "sensitivity", "peak memory", "engine", "standard error of a trial")
    for name, model in models.items():
        risk = bench.run("risk", model, "--format=json", repeats=1)
        marginals = json.loads(risk.output)["marginals"]
        target = max(marginals, key=lambda node: marginals[node]["compromised"])
        run = bench.run("sensitivity", model, "--target", target, "--format=json", repeats=1)
        result = json.loads(run.output)
        error = f"{result.get('trial_precision', {}).get('standard_error', 0):.2g} of {result['baseline']:.2g}"
        print_row(
            name,
            len(marginals),
            format_duration(risk.seconds),
            format_duration(run.seconds),
            run.peak_memory,
            result["engine"],
            error,
        )


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    win95pts = bench.shared_directory / "data/networks/bif/win95pts.bif"
    zero_day = bench.shared_directory / "cases/static/zero-day.yaml"
    if bench.is_selected("memory"):
        print_header("every selection, a million trials each", "studies", "time", "peak memory")
        for model, target in ((win95pts, "Problem1"), (zero_day, "root(2)")):
            run = bench.run(
                "sensitivity", model, "--target", target, "--trials", TRIAL_COUNT, "--format=json", repeats=1
            )
            study_count = len(json.loads(run.output)["studies"])
            print_row(model.stem, study_count, format_duration(run.seconds), run.peak_memory)
    if bench.is_selected("sampled"):
        with tempfile.TemporaryDirectory() as directory:
            measure_sampled_models(bench, Path(directory))
    if bench.is_selected("peer"):
        print_header("model, target", "nodes", "pyAgrum per trial", "bagwatch per trial", "ratio", "joint study only")
        with tempfile.TemporaryDirectory() as directory:
            for model, target, nodes in (
                (win95pts, "Problem1", ["PC2PRT", "PrtData", "LclOK"]),
                (win95pts, "Problem1", ["PrtData"]),
                (win95pts, "Problem1", ["AppOK", "NetPrint", "PrtSpool"]),
                (zero_day, "root(2)", ["bof(2,2)", "ftp_rhosts(0,1)", "rsh(0,1)"]),
                (zero_day, "root(2)", ["ssh(1,2)"]),
            ):
                compare_with_pyagrum(bench, model, target, nodes, Path(directory))


if __name__ == "__main__":
    main()
