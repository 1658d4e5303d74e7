"""Finds compromised hosts from an attack graph, noisy alerts and a record of reimaging.

Each function is the command of the same name, and runs the same code. The command's options are keyword arguments:
`--max-memory 2` is `max_memory=2`, and an option that repeats takes a list.
"""

from bagwatch._errors import (
    BagwatchError,
    BagwatchWarning,
    ImpossibleEvidenceError,
    InputError,
    OptionError,
    TooLargeError,
)
from bagwatch._filter import Filter
from bagwatch._model import Model, import_model, load
from bagwatch._native import VERSION
from bagwatch._results import (
    Advice,
    Cases,
    Detection,
    Evaluation,
    Explanation,
    Learned,
    Result,
    Risk,
    Samples,
    Sensitivity,
    Simulation,
)
from bagwatch._static import learn, risk, risk_cases, samples
from bagwatch._studies import evaluate, sensitivity
from bagwatch._temporal import advise, detect, explain, simulate

__version__: str = VERSION

__all__ = [
    "Advice",
    "BagwatchError",
    "BagwatchWarning",
    "Cases",
    "Detection",
    "Evaluation",
    "Explanation",
    "Filter",
    "ImpossibleEvidenceError",
    "InputError",
    "Learned",
    "Model",
    "OptionError",
    "Result",
    "Risk",
    "Samples",
    "Sensitivity",
    "Simulation",
    "TooLargeError",
    "advise",
    "detect",
    "evaluate",
    "explain",
    "import_model",
    "learn",
    "load",
    "risk",
    "risk_cases",
    "samples",
    "sensitivity",
    "simulate",
]
