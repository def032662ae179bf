"""The module from which EfficientZero V2 imports its search classes."""

from .adapters.efficientzero import CyMCTS, Gumbel_MCTS

__all__ = ["CyMCTS", "Gumbel_MCTS"]
