"""An environment as learners see it: arrays by name in, flat actions out, its episode recorded."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from ...data.episodes import Episode, Observation
from ...models.spaces import Spaces, Stream


class Environment:
    def __init__(self, env: gym.Env) -> None:
        self.env = env
        self.spaces = _describe(env)
        self.frames: list[Observation] = []
        self.actions: list[Any] = []
        self.rewards: list[float] = []
        self.terminated = self.truncated = False

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated

    def reset(self, seed: int | None = None) -> None:
        self.frames, self.actions, self.rewards = [], [], []
        self.terminated = self.truncated = False
        self._record(*self.env.reset(seed=seed))

    def step(self, action: np.ndarray) -> None:
        space: Any = self.env.action_space
        if isinstance(space, Discrete):
            native = int(action + space.start)
        else:
            whole = space.dtype.kind != "f"
            shaped = np.reshape(np.rint(action) if whole else action, space.shape)
            native = np.clip(shaped.astype(space.dtype), space.low, space.high)
        observation, reward, terminated, truncated, info = self.env.step(native)
        if not np.isfinite(float(reward)):
            raise ValueError(f"the environment gave a reward of {reward}")
        self.terminated, self.truncated = bool(terminated), bool(truncated)
        self.actions.append(action)
        self.rewards.append(float(reward))
        self._record(observation, info)

    def random_action(self, rng: np.random.Generator) -> Any:
        if not self.spaces.discrete:
            return rng.uniform(self.spaces.low, self.spaces.high).astype(np.float32)
        if "legal" in self.frames[-1]:
            return rng.choice(np.flatnonzero(self.frames[-1]["legal"]))
        return rng.integers(self.spaces.num_actions)

    def episode(self, episode_id: int) -> Episode:
        """The episode so far. One that still runs is marked as truncated."""
        return Episode(
            id=episode_id,
            observations={n: np.stack([f[n] for f in self.frames]) for n in self.frames[0]},
            actions=np.array(self.actions, np.int64 if self.spaces.discrete else np.float32),
            rewards=np.array(self.rewards, np.float32),
            terminated=self.terminated,
            truncated=self.truncated or not self.terminated,
        )

    def _record(self, observation: Any, info: dict[str, Any]) -> None:
        frame = dict(named_arrays(self.env.observation_space, observation))
        # The first observation decides whether there is a mask. A last one may come without.
        masked = "legal" in self.frames[0] if self.frames else "action_mask" in info
        if masked and self.spaces.discrete:
            mask = info.get("action_mask", np.ones(self.spaces.num_actions))
            frame["legal"] = np.array(mask, bool)
            if not (self.done or frame["legal"].any()):
                raise ValueError("the environment's action_mask allows nothing, yet it goes on")
        self.frames.append(frame)


def observe(environments: Sequence[Environment], frame_stack: int) -> Observation:
    """[B, frame_stack, ...], oldest first; an episode's first frame repeats."""
    stacks = [
        [env.frames[max(-back, -len(env.frames))] for back in range(frame_stack, 0, -1)]
        for env in environments
    ]
    return {
        name: np.array([[frame[name] for frame in stack] for stack in stacks])
        for name in stacks[0][0]
    }


def named_arrays(
    space: gym.Space, value: Any, name: str = "observation"
) -> Iterator[tuple[str, np.ndarray]]:
    """Copies, since an environment may reuse its buffers. Discrete values become one-hot."""
    if isinstance(space, Dict):
        for key, part in space.items():
            yield from named_arrays(part, value[key], f"{name}.{key}")
    elif isinstance(space, Box):
        compact = space.dtype in (np.uint8, np.bool_)
        array = np.array(value, space.dtype if compact else np.float32, ndmin=1)
        if not compact and not np.isfinite(array).all():
            raise ValueError(f"the environment gave a NaN or an infinity in its {name}")
        if array.size:
            yield name, array
    else:
        yield name, np.array(gym.spaces.flatten(space, value), np.float32)


def _describe(env: gym.Env) -> Spaces:
    actions, observations = env.action_space, env.observation_space
    if not isinstance(actions, Discrete | Box):
        kind = type(actions).__name__
        raise ValueError(f"the action space is {kind}; only Discrete and Box are supported")
    if not observations.is_np_flattenable:
        raise ValueError(f"observations must have a fixed shape, unlike {observations}")
    example = named_arrays(observations, observations.sample())
    streams = {name: Stream(array.shape, array.dtype.name) for name, array in example}
    if isinstance(actions, Discrete):
        return Spaces(observations=streams, num_actions=int(actions.n))
    # A squashed policy needs bounds, so an open side lies 2 from the other, or at ±1.
    low, high = actions.low.ravel(), actions.high.ravel()
    low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
    high = np.where(np.isfinite(high), high, low + 2)
    return Spaces(observations=streams, low=tuple(low.tolist()), high=tuple(high.tolist()))
