"""Compares `bagwatch learn` with pyAgrum, and measures how well it recovers the zero-day graph's risk."""

import tempfile
from pathlib import Path

import numpy as np
import pyagrum as gum
import yaml
from common import parse_arguments, report_check, run_json
from learning_data import States, add_noise, sample_records, write_records, write_uniform_model

TARGET = "user(2)"
HOSTS = ["user(1)", "user(2)", "root(2)"]


def check_against_pyagrum(binary: Path, path: Path, temp_directory: Path, prior: str) -> bool:
    network, records, output = gum.loadBN(str(path)), temp_directory / "records.csv", temp_directory / "learned.bif"
    gum.initRandom(1)
    gum.generateSample(network, 5000, str(records), with_labels=True)
    learner = gum.BNLearner(str(records), network)
    match prior:
        case "flat":
            learner.useSmoothingPrior(2)
        case "bdeu":
            learner.useBDeuPrior(2)
    options = ["--method", "mle"] if prior == "none" else ["--prior", prior, "--prior-weight", "2"]
    run_json(binary, "learn", path, "--records", records, "-o", output, *options)
    actual, expected = gum.loadBN(str(output)), learner.learnParameters(network.dag())
    max_difference = 0.0
    for name in network.names():
        aligned = actual.cpt(name).reorganize(list(expected.cpt(name).names))
        max_difference = max(max_difference, np.abs(aligned.toarray() - expected.cpt(name).toarray()).max())
    return report_check(max_difference < 1e-6, f"{path.stem}, prior {prior}: within {max_difference:.1e} of pyAgrum")


class ZeroDayFixture:
    def __init__(self, binary: Path, path: Path, temp_directory: Path) -> None:
        self.binary, self.path, self.temp_directory = binary, path, temp_directory
        self.model = yaml.safe_load(path.read_text())
        self.names = [node["id"] for node in self.model["nodes"]]
        self.true_risk = self.compute_risk(path)
        self.uniform_model = write_uniform_model(temp_directory / "even.yaml", self.model, 0.5)
        self.rng = np.random.default_rng(1)

    def compute_risk(self, model: Path) -> float:
        return float(run_json(self.binary, "risk", model)["marginals"][TARGET]["compromised"])

    def learn_risk(self, initial_model: Path, states: States, *options: object) -> float:
        records = write_records(self.temp_directory / "records.csv", self.names, states)
        output = self.temp_directory / "out.yaml"
        result = run_json(self.binary, "learn", initial_model, "--records", records, "-o", output, *options)
        if not result["converged"] or np.any(np.diff(result["objective"]) < -1e-6):
            raise SystemExit(f"EM decreased its objective or did not converge with options {options}")
        return self.compute_risk(output)

    def check_risk(self, risk: float, text: str) -> bool:
        return report_check(abs(risk / self.true_risk - 1) < 0.1, f"{text}: {risk:.2%} for a true {self.true_risk:.2%}")

    def check_recovery(self) -> list[bool]:
        clean = sample_records(self.model, 20_000, self.rng)
        flipped = add_noise(clean, self.rng, flip_rate=0.05)
        both = add_noise(clean, self.rng, flip_rate=0.05, junk_rate=0.1)
        cases = [(clean, ""), (flipped, "--flip-rate 0.05"), (both, "--flip-rate auto --junk-rate auto")]
        return [
            self.check_risk(
                self.learn_risk(self.uniform_model, states, *options.split()), f"edges at 0.5, {options or 'clean'}"
            )
            for states, options in cases
        ]

    def check_prior_reduces_error(self) -> bool:
        """Each initial model has the true structure, with the odds of each edge scaled by a random factor."""
        errors = []
        for _ in range(200):
            factors = np.exp(self.rng.normal(0, 0.5, len(self.model["edges"]))).tolist()
            edges = [
                {**edge, "p": edge["p"] * factor / (edge["p"] * factor + (1 - edge["p"]))}
                for edge, factor in zip(self.model["edges"], factors, strict=True)
            ]
            initial_model, states = self.temp_directory / "guess.yaml", sample_records(self.model, 300, self.rng)
            initial_model.write_text(yaml.safe_dump({**self.model, "edges": edges}))
            fits = [self.learn_risk(initial_model, states), self.learn_risk(self.uniform_model, states)]
            fits.append(self.learn_risk(initial_model, states, "--method", "mle"))
            errors.append([risk / self.true_risk - 1 for risk in fits])
        default, uniform, mle = np.abs(errors).mean(axis=0)
        text = f"{default:.2%} by default, {mle:.2%} by mle, {uniform:.2%} by default from edges at 0.5"
        return report_check(default < mle, f"300 records: mean relative error {text}")

    def check_selection_correction(self, nodes: list[str]) -> bool:
        states = sample_records(self.model, 200_000, self.rng)
        selected = states[states[:, [self.names.index(node) for node in nodes]].any(axis=1)][:20_000]
        options = [argument for node in nodes for argument in ("--selected-on", f"{node}=compromised")]
        text = f"selected on {' or '.join(nodes)}, {self.learn_risk(self.path, selected):.2%} uncorrected"
        return self.check_risk(self.learn_risk(self.path, selected, *options), text)

    def check_weighting_bias(self) -> bool:
        """Prints the table in docs/validation/learning.md. Full tables allow every record, so none is excluded."""
        tables, clean = self.temp_directory / "tables.yaml", sample_records(self.model, 5000, self.rng)
        parents = {name: [edge["from"] for edge in self.model["edges"] if edge["to"] == name] for name in self.names}
        nodes = [
            {
                "id": name,
                "states": ["clean", "compromised"],
                "parents": parent_names,
                "table": [[0.5, 0.5]] * 2 ** len(parent_names),
            }
            for name, parent_names in parents.items()
        ]
        tables.write_text(yaml.safe_dump({"version": 1, "nodes": nodes}))
        rows = []
        for name, flip_rate, junk_rate in (
            ("clean", 0, 0),
            ("5% of cells flipped", 0.05, 0),
            ("10% of rows random", 0, 0.1),
        ):
            states = add_noise(clean, self.rng, flip_rate, junk_rate)
            row = [
                self.learn_risk(tables, states, "--method", "weighted", "--eta", eta) for eta in (0, 0.01, 0.05, 0.2)
            ]
            row.append(self.learn_risk(self.uniform_model, states, "--flip-rate", flip_rate, "--junk-rate", junk_rate))
            print(f"| {name} |", " | ".join(f"{risk:.1%}" for risk in row), "|")
            rows.append(row)
        return report_check(rows[0][2] < 0.75 * self.true_risk, "weighted understates the risk in clean records")


def main() -> int:
    binary, shared_directory = parse_arguments()
    networks = shared_directory / "data/networks/bif"
    with tempfile.TemporaryDirectory() as directory:
        temp_directory = Path(directory)
        cases = [("asia", "flat"), ("survey", "none"), ("alarm", "flat"), ("alarm", "bdeu")]
        results = [
            check_against_pyagrum(binary, networks / f"{name}.bif", temp_directory, prior) for name, prior in cases
        ]
        graph = ZeroDayFixture(binary, shared_directory / "cases/static/zero-day.yaml", temp_directory)
        results += [*graph.check_recovery(), graph.check_prior_reduces_error(), graph.check_weighting_bias()]
        results += [graph.check_selection_correction(nodes) for nodes in (HOSTS, [TARGET])]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
