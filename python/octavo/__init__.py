"""Trains neural networks for 8-bit deployment. The work is done by the program `octavo`."""

from octavo.commands import init, plan, quantize, train
from octavo.errors import BadInputError, Interrupted, OctavoError
from octavo.run import Run

__all__ = [
    "BadInputError",
    "Interrupted",
    "OctavoError",
    "Run",
    "init",
    "plan",
    "quantize",
    "train",
]
