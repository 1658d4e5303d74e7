"""Exceptions and warnings. Each has the message that the command line prints."""

import inspect
import warnings
from collections.abc import Iterable


class BagwatchError(Exception):
    """The base class of every error that a job raises."""


class InputError(BagwatchError, ValueError):
    """A model, log or table is invalid or unreadable. The message gives the location."""


class OptionError(BagwatchError, ValueError):
    """An argument is invalid, or names a node or state that is not in the model."""


class ImpossibleEvidenceError(BagwatchError):
    """The evidence has zero probability under the model."""


class TooLargeError(BagwatchError):
    """The job exceeds a memory or time limit."""


class BagwatchWarning(UserWarning):
    """Something was skipped, assumed or approximated."""


def emit_warnings(messages: Iterable[str]) -> None:
    """Issues each message as a warning, attributed to the first stack frame outside this package."""
    for message in messages:
        frame, level = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__package__") == __package__:
            frame, level = frame.f_back, level + 1
        warnings.warn(message, BagwatchWarning, stacklevel=level)
