"""Replay of recent steps, from several environments, while their episodes still run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .episodes import Episode, Observation, stacked_steps


@dataclass(frozen=True, kw_only=True)
class Window:
    """K consecutive steps from each of B rows. Past an episode's end, its last row repeats."""

    rows: np.ndarray  # [B, K + 1]
    actions: np.ndarray  # [B, K] or [B, K, D]; 0 past the end
    rewards: np.ndarray  # [B, K]; 0 past the end
    real: np.ndarray  # bool [B, K]: the step from rows[:, k] to rows[:, k + 1] was played
    terminal: np.ndarray  # bool [B, K + 1]


class Replay:
    """A row is a position: an observation, then the action and reward that followed, if any.

    Each environment writes to its own lane, a ring made of every `lanes`-th row. A lane's newest
    row, its head, has no action yet. It thus looks like the end of a truncated episode, and
    running episodes need no special case.
    """

    def __init__(
        self,
        *,
        capacity: int,
        lanes: int,
        action_shape: tuple[int, ...],  # () for discrete actions
        frame_stack: int = 1,
        recency: float = 0.0,  # The power of `_freshness` by which a step is drawn.
        seed: Any = None,
    ) -> None:
        self.lanes = lanes
        self.frame_stack = frame_stack
        self.recency = recency
        self.size = lanes * (-(-capacity // lanes) + frame_stack)
        self.heads = np.arange(lanes) - lanes
        self.steps_added = 0
        self._first_step = 0  # A resumed run may have lost the steps before it.
        self._extent = 0  # No row from here on has been written.
        self._rng = np.random.default_rng(seed)
        self._max_priority = 1.0
        self.frames: Observation = {}  # By row. Made at the first `start`.
        # Of all that was ever added. By name, [2, ...]: each number's least and largest value.
        self.extremes: Observation = {}
        self.largest_reward = 0.0  # In size.
        self._reward_total, self._reward_count = 0.0, 0
        self._columns: list[tuple[np.ndarray, Any]] = []
        self._actions = self.add_column(action_shape, np.float32 if action_shape else np.int64)
        self._rewards = self.add_column((), np.float32)
        self._played = self.add_column((), bool)
        self._terminal = self.add_column((), bool)
        self._step = self.add_column((), np.int64)  # Within the episode.
        self._added_at = self.add_column((), np.int64)
        self._usable = self.add_column((), bool)  # Written, and its whole frame stack is too.
        self._priority = self.add_column((), np.float64)  # 0 where a row cannot be sampled.

    def add_column(self, shape: tuple[int, ...], dtype: Any, fill: Any = 0) -> np.ndarray:
        """An array for a learner's own data by row. A row goes back to `fill` when reused."""
        column = np.full((self.size, *shape), fill, dtype)
        self._columns.append((column, fill))
        return column

    def start(self, lane: int, observation: Observation) -> None:
        """Begins an episode. The lane's previous one, unless terminated, counts as truncated."""
        if not self.frames:
            self._first_step = self.steps_added
            self.frames = {
                name: np.zeros((self.size, *frame.shape), frame.dtype)
                for name, frame in observation.items()
            }
            self.extremes = {name: np.stack([frame] * 2) for name, frame in observation.items()}
        row = self.heads[lane] = (self.heads[lane] + self.lanes) % self.size
        self._extent = max(self._extent, row + 1)
        for column, fill in self._columns:
            column[row] = fill
        for name, frames in self.frames.items():
            frames[row] = observation[name]
            low, high = self.extremes[name][:1], self.extremes[name][1:]
            np.minimum(low, frames[row], out=low)
            np.maximum(high, frames[row], out=high)
        self._usable[row] = True
        self._added_at[row] = self.steps_added
        for ahead in range(1, self.frame_stack):  # These have just lost a frame of their stack.
            orphan = (row + ahead * self.lanes) % self.size
            self._usable[orphan] = self._priority[orphan] = 0

    def add(
        self, lane: int, action: Any, reward: float, observation: Observation, terminated: bool
    ) -> None:
        """Records one step from the lane's head, which led to `observation`."""
        row = self.heads[lane]
        self._actions[row], self._rewards[row] = action, reward
        self._played[row], self._priority[row] = True, self._max_priority
        self.steps_added += 1
        if size := abs(float(self._rewards[row])):
            self.largest_reward = max(self.largest_reward, size)
            self._reward_total += size
            self._reward_count += 1
        self.start(lane, observation)
        self._step[self.heads[lane]] = self._step[row] + 1
        self._terminal[self.heads[lane]] = terminated

    def add_episode(self, episode: Episode) -> np.ndarray:
        """Stores a whole episode, and gives its rows. It takes over a lane, so play comes later."""
        lane = int(np.where(self.heads < 0, -1, self._added_at[self.heads]).argmin())
        for step in range(len(episode) + 1):
            frame = {name: values[step] for name, values in episode.observations.items()}
            if step == 0:
                self.start(lane, frame)
            else:
                ends = episode.terminated and step == len(episode)
                self.add(lane, episode.actions[step - 1], episode.rewards[step - 1], frame, ends)
        return (self.heads[lane] - np.arange(len(episode), -1, -1) * self.lanes) % self.size

    def stack_rows(self, rows: np.ndarray) -> np.ndarray:
        """[*rows.shape, frame_stack], oldest first; an episode's first row repeats."""
        steps = self._step[rows]
        back = steps[..., None] - stacked_steps(steps, self.frame_stack)
        return (rows[..., None] - back * self.lanes) % self.size

    def observations(self, rows: np.ndarray) -> Observation:
        """[*rows.shape, frame_stack, ...]"""
        stack = self.stack_rows(rows)
        return {name: frames[stack] for name, frames in self.frames.items()}

    def steps(self, rows: np.ndarray) -> Observation:
        """Their observations, with the actions that were played as the column "action"."""
        return self.observations(rows) | {"action": self._actions[rows]}

    def window(self, rows: np.ndarray, length: int) -> Window:
        ahead = (rows[:, None] + np.arange(length) * self.lanes) % self.size
        real = np.logical_and.accumulate(self._played[ahead], axis=1)
        offsets = np.minimum(np.arange(length + 1), real.sum(1, keepdims=True))
        rows = (rows[:, None] + offsets * self.lanes) % self.size
        return Window(
            rows=rows,
            actions=self._actions[rows[:, :-1]],
            rewards=self._rewards[rows[:, :-1]],
            real=real,
            terminal=self._terminal[rows],
        )

    def age(self, rows: np.ndarray) -> np.ndarray:
        """How many steps were added after each row."""
        return self.steps_added - self._added_at[rows]

    def added_at(self, rows: np.ndarray) -> np.ndarray:
        """Changes when a row is reused."""
        return self._added_at[rows]

    def typical_reward(self) -> float:
        """The mean size of all rewards so far that are not 0, or 0 if there are none."""
        return self._reward_total / max(1, self._reward_count)

    def positions(self) -> np.ndarray:
        """Every row that has a value: all but the terminal ones."""
        return np.flatnonzero(self._usable[: self._extent] & ~self._terminal[: self._extent])

    def latest(self, count: int) -> np.ndarray:
        """The rows of the `count` steps played last, for on-policy learners."""
        rows = np.flatnonzero(self._priority[: self._extent])
        following = (rows + self.lanes) % self.size
        return rows[self.age(following) < count]

    def forget(self, keep: int) -> None:
        """Stops sampling any but the `keep` steps played last."""
        rows = self.latest(keep)
        priorities = self._priority[rows]
        self._priority[:] = 0
        self._priority[rows] = priorities

    def sample(self, count: int) -> np.ndarray:
        """Rows of played steps, drawn with replacement, and uniformly unless by `recency`."""
        self._require_steps()
        rows = np.empty(0, np.int64)
        while len(rows) < count:
            drawn = self._rng.integers(self._extent, size=2 * count)
            if self.recency:
                drawn = drawn[self._rng.random(len(drawn)) < self._freshness(drawn)]
            rows = np.append(rows, drawn[self._priority[drawn] > 0])
        return rows[:count]

    def sample_by_priority(self, count: int, correction: float) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn in proportion to their priority, and importance weights of at most 1.

        `correction` is β of Schaul et al., "Prioritized Experience Replay" (2016).
        """
        self._require_steps()
        chances = self._priority[: self._extent]
        # The weights do not undo recency, since it is meant to shift what is learned.
        if self.recency:
            chances = chances * self._freshness(np.arange(self._extent))
        cumulative = np.cumsum(chances)
        rows = np.searchsorted(cumulative, self._rng.random(count) * cumulative[-1], side="right")
        weights = self._priority[rows] ** -correction
        return rows, (weights / weights.max()).astype(np.float32)

    def set_priorities(self, rows: np.ndarray, errors: np.ndarray, exponent: float) -> None:
        """Gives sampled rows the priority |error|^exponent. New steps get the highest so far."""
        priorities = (np.abs(errors) + 1e-3) ** exponent
        self._priority[rows] = priorities
        self._max_priority = max(self._max_priority, float(priorities.max()))

    def _freshness(self, rows: np.ndarray) -> np.ndarray:
        """Falls from 1 for the newest step, and would be 0 a step before the oldest."""
        held = min(self.steps_added - self._first_step, self.size)
        return (1 - (self.age(rows) - 1).clip(0, held - 1) / held) ** self.recency

    def _require_steps(self) -> None:
        if not self.steps_added:
            raise ValueError("the replay holds no steps to sample")
