"""The records, under the path that release 0.1's pickles name."""

from .core.records import Array, Model, Root, Step, Stochastic
from .tree.result import Result

__all__ = ["Array", "Model", "Result", "Root", "Step", "Stochastic"]
