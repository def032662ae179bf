"""`ez.SearchTree`, under the path at which release 0.1 had it."""

from .tree.search_tree import SearchTree

__all__ = ["SearchTree"]
