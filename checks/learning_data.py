"""Samples, corrupts and writes records for the learning check, independently of bagwatch."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

States = NDArray[np.bool_]


def sample_records(model: Any, record_count: int, rng: np.random.Generator) -> States:
    """Samples records from a graph whose nodes are listed after their parents."""
    compromised: dict[str, States] = {}
    for node in model["nodes"]:
        edges = [edge for edge in model["edges"] if edge["to"] == node["id"]]
        successes = np.array([compromised[edge["from"]] & (rng.random(record_count) < edge["p"]) for edge in edges])
        is_exploited = successes.all(axis=0) if node.get("gate") == "and" else successes.any(axis=0)
        compromised[node["id"]] = is_exploited | (rng.random(record_count) < node.get("external", 0))
    return np.column_stack(list(compromised.values()))


def add_noise(states: States, rng: np.random.Generator, flip_rate: float = 0, junk_rate: float = 0) -> States:
    flipped = states ^ (rng.random(states.shape) < flip_rate)
    return np.where(rng.random((len(states), 1)) < junk_rate, rng.random(states.shape) < 0.5, flipped)


def write_records(path: Path, names: Sequence[str], states: States) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([names, *states.astype(int).tolist()])
    return path


def write_uniform_model(path: Path, model: Any, p: float) -> Path:
    """Writes the model with every edge probability set to `p`."""
    path.write_text(yaml.safe_dump({**model, "edges": [{**edge, "p": p} for edge in model["edges"]]}))
    return path
