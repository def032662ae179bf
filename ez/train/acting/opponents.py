"""The fixed players against which self-play is measured, and a match with one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...data.episodes import Observation
from ...models.board_games import BoardGame
from . import games
from .self_play import max_moves

NAMES = ("random", "mcts", "perfect")
_MOST_POSITIONS = 100_000  # Tic-tac-toe has 5,478.
_DEEPEST = 200  # Moves. Minimax recurses, and Python's stack is shallow.
_UCT_CONSTANT = 2.0
_BOT_MEGABYTES = 1000


def make_opponent(game: BoardGame, config: Any, rng: np.random.Generator) -> games.Strategy:
    if config.opponent == "random":
        return games.uniform
    if config.opponent == "mcts":
        return _rollout_mcts(game, config.opponent_simulations, int(rng.integers(2**31)))
    if config.opponent == "perfect":
        return Minimax(game)
    return games.load_script(config.opponent)


def _rollout_mcts(game: BoardGame, simulations: int, seed: int) -> games.Strategy:
    """OpenSpiel's own bot, with one random rollout a leaf, and its solver on."""
    import pyspiel  # An extra, which `game` has already found.

    evaluator = pyspiel.RandomRolloutEvaluator(1, seed)
    bot = pyspiel.MCTSBot(
        game.rules, evaluator, _UCT_CONSTANT, simulations, _BOT_MEGABYTES, True, seed, False
    )
    return lambda state, player: {bot.step(state): 1.0}


class Minimax:
    """Perfect play, at random among the moves with the best result."""

    def __init__(self, game: BoardGame) -> None:
        self.game = game
        self._values: dict[tuple[str, int], float] = {}
        self._too_large = f"opponent=perfect cannot solve a game as large as {game.rules}; use mcts"
        if game.rules.max_game_length() > _DEEPEST:
            raise ValueError(self._too_large)
        self._still_won(game.rules.new_initial_state())

    def __call__(self, state: Any, player: int) -> dict[int, float]:
        values = self._move_values(state)
        best = [move for move, value in values.items() if value == max(values.values())]
        return dict.fromkeys(best, 1 / len(best))

    def _move_values(self, state: Any) -> dict[int, float]:
        """What each move will still win for its player."""
        mover, values = state.current_player(), {}
        for move in state.legal_actions():
            child = state.child(move)
            later = self._still_won(child) * (1 if child.current_player() == mover else -1)
            values[move] = self.game.result(child, mover) - self.game.result(state, mover) + later
        return values

    def _still_won(self, state: Any) -> float:
        key = (str(state), state.current_player())
        if key not in self._values:
            if len(self._values) > _MOST_POSITIONS:
                raise ValueError(self._too_large)
            self._values[key] = max(self._move_values(state).values(), default=0.0)
        return self._values[key]


def mean_result(config: Any, actor: Callable[[Observation], np.ndarray], seed: int) -> float:
    """From −1 to 1, over `eval_episodes` games with alternating colours, played side by side."""
    game, rng = BoardGame(config.env, config.env_kwargs), np.random.default_rng(seed)
    opponent, longest = make_opponent(game, config, rng), max_moves(game, config)
    seated = [(game.rules.new_initial_state(), n % 2) for n in range(config.eval_episodes)]
    for _ in range(longest):
        waiting = []
        for state, seat in seated:
            if state.current_player() == seat:
                waiting.append(state)
            elif not state.is_terminal():
                state.apply_action(games.draw(opponent(state, 1 - seat).items(), rng))
        if waiting:
            for state, move in zip(waiting, actor(game.observe(waiting, longest)), strict=True):
                state.apply_action(int(move))
    return float(np.mean([game.result(state, seat) for state, seat in seated]))
