"""The fixed players of a game."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..data.own_code import find_function
from .games.game import Game, Strategy, evenly
from .games.open_spiel import OpenSpielGame

NAMES = ("random", "mcts", "perfect")
_MOST_POSITIONS = 100_000  # Tic-tac-toe has 5,478.
_DEEPEST = 200  # Moves. Minimax recurses, and Python's stack is shallow.
# Their rules on repetition, or on moves without progress, depend on all of a game's past.
_GAMES_WITH_MEMORY = (
    *("go", "cursor_go", "oware", "checkers", "lines_of_action", "hive"),
    *("chess", "antichess", "crazyhouse", "shogi", "xiangqi"),
)
_UCT_CONSTANT = 2.0
_BOT_MEGABYTES = 1000


def make_opponent(name: str, game: Game, simulations: int = 0, seed: int = 0) -> Strategy:
    """One of `NAMES`, or the user's `package.module:function`."""
    if name == "random":
        return lambda state, player: evenly(game.actions_of(state, player))
    if name == "mcts":
        return _rollout_mcts(game, simulations, seed)
    return Minimax(game) if name == "perfect" else _script(name, game)


def _script(name: str, game: Game) -> Strategy:
    function = find_function(name)

    def strategy(state: Any, player: int) -> Mapping[int, float]:
        answer, legal = function(state, player), game.actions_of(state, player)
        if not (
            isinstance(answer, Mapping)
            and all(p == 0 or (p > 0 and action in legal) for action, p in answer.items())
            and abs(sum(answer.values()) - 1) < 1e-4
        ):
            raise ValueError(
                f"{name} gave {answer!r}, not {{action: probability}} over the actions {legal}"
            )
        return answer

    return strategy


def _rollout_mcts(game: Game, simulations: int, seed: int) -> Strategy:
    """OpenSpiel's own bot, with one random rollout a leaf, and its solver on."""
    if not isinstance(game, OpenSpielGame):
        raise ValueError(f"the opponent mcts is OpenSpiel's, and cannot play {game.name}")
    import pyspiel  # An extra, which `game` has already found.

    if type(game.rules).__module__.startswith("pyspiel"):
        evaluator = pyspiel.RandomRolloutEvaluator(1, seed)
        bot = pyspiel.MCTSBot(
            game.rules, evaluator, _UCT_CONSTANT, simulations, _BOT_MEGABYTES, True, seed, False
        )
    else:  # The C++ bot crashes on a game that is written in Python.
        from open_spiel.python.algorithms import mcts

        rng = np.random.RandomState(seed)
        evaluator = mcts.RandomRolloutEvaluator(1, rng)
        bot = mcts.MCTSBot(game.rules, _UCT_CONSTANT, simulations, evaluator, True, rng)
    return lambda state, player: {bot.step(state): 1.0}


class Minimax:
    """Perfect play, at random among the moves with the best result."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self._values: dict[Hashable, float] = {}
        self._too_large = f"opponent=perfect cannot solve a game as large as {game.name}"
        if game.has_chance or game.num_values > 1 or not game.key:
            needs = "a zero-sum game or a puzzle, without chance and with a key"
            raise ValueError(f"opponent=perfect needs {needs}, unlike {game.name}")
        if _DEEPEST < game.max_moves < math.inf:
            raise ValueError(self._too_large)
        self._still_won(game.initial_state(), 0)

    def __call__(self, state: Any, player: int) -> dict[int, float]:
        values = self._move_values(state, 0)
        return evenly([move for move, value in values.items() if value == max(values.values())])

    def _move_values(self, state: Any, depth: int) -> dict[int, float]:
        """What each move will still win for its player."""
        game, mover, values = self.game, self.game.player(state), {}
        for move in game.legal_actions(state):
            child, rewards, done = game.apply(state, move)
            values[move] = rewards[mover]
            if not done:
                sign = 1 if game.player(child) == mover else -1
                values[move] += sign * self._still_won(child, depth + 1)
        return values

    def _key(self, state: Any) -> Hashable:
        game: Any = self.game
        if not isinstance(game, OpenSpielGame) or game.kind.short_name in _GAMES_WITH_MEMORY:
            return game.key(state)
        # The text shows only the board, and many games end after a fixed number of moves.
        return str(state), self.game.player(state), len(state.history()), *state.legal_actions()

    def _still_won(self, state: Any, depth: int) -> float:
        key = self._key(state)
        if key not in self._values:
            if len(self._values) > _MOST_POSITIONS or depth > _DEEPEST:
                raise ValueError(self._too_large)
            self._values[key] = max(self._move_values(state, depth).values())
        return self._values[key]
