"""Search on real simulators: UCT, and with workers WU-UCT. See docs/simulators.md.

The names in `__all__` are the public interface.
"""

from .records import Result, Simulator, Transition
from .search import UCTSearch
from .stock import make

__all__ = ["Result", "Simulator", "Transition", "UCTSearch", "make"]
