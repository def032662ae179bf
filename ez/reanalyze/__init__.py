"""Searches stored episodes again and writes fresh targets (docs/reanalyze.md).

The names in `__all__` are public. The modules, each of which uses only those before it:
`locations`, `planner`, `batches`, `target_files`, `worker`, `cluster`, `job`.
"""

from .job import IncompleteError, Summary, run
from .planner import Planner

__all__ = ["IncompleteError", "Planner", "Summary", "run"]
