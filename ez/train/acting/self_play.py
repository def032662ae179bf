"""A board game as an environment in which the learner makes both players' moves."""

from typing import Any

import gymnasium as gym
import numpy as np

from ...models.board_games import BOARD, MOVES, BoardGame


def max_moves(game: BoardGame, config: Any) -> int:
    """The length at which a game is cut short."""
    return min(game.rules.max_game_length(), config.max_episode_steps)


class SelfPlay(gym.Env):
    """A step's reward is that of the player who moved."""

    def __init__(self, config: Any) -> None:
        self.game = game = BoardGame(config.env, config.env_kwargs)
        self.max_moves = max_moves(game, config)
        self.opening_moves = min(config.opening_moves, self.max_moves - 1)
        self.action_space = gym.spaces.Discrete(game.num_actions)
        shapes = {BOARD: game.board_shape, MOVES: (self.max_moves,)}
        self.observation_space = gym.spaces.Dict(
            {_key(name): gym.spaces.Box(-np.inf, np.inf, shape) for name, shape in shapes.items()}
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.state = self.game.rules.new_initial_state()
        # Good players meet few positions, and must still know what to do in the others.
        for _ in range(self.np_random.integers(self.opening_moves + 1)):
            legal = self.state.legal_actions()
            following = self.state.child(legal[self.np_random.integers(len(legal))])
            if not following.is_terminal():
                self.state = following
        return self._observe()

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        state, mover = self.state, self.state.current_player()
        before = self.game.result(state, mover)
        state.apply_action(action)
        observation, info = self._observe()
        ended = state.is_terminal()
        cut = not ended and len(state.history()) >= self.max_moves
        return observation, self.game.result(state, mover) - before, ended, cut, info

    def _observe(self) -> tuple[dict, dict]:
        seen = self.game.observe([self.state], self.max_moves)
        observation = {_key(name): seen[name][0, 0] for name in (BOARD, MOVES)}
        return observation, {"action_mask": seen["legal"][0, 0]}


def _key(column: str) -> str:
    return column.removeprefix("observation.")
