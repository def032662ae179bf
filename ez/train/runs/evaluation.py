"""Playing whole episodes to measure a learner."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import torch

from ...data.checkpoint import understanding
from ...data.files import atomic_path
from ...data.memory import require_memory
from ...data.replay import Replay
from ...models.settings import AgentSettings
from ...models.spaces import Spaces
from ..config import RunConfig, open_checkpoint, stored_config
from ..envs.environment import Environment, observe, open_all
from ..learners import learner_module
from ..learners.base import Actor, Learner

MACHINE_KEYS = ("device", "precision", "tree_device", "cuda_graph")
_KEYS_OF_THE_WEIGHTS = ("learner", "network", "legacy_values")
_EPISODES_AT_ONCE = 32
_ROW_BYTES = 60  # Of a replay row, without its frame and its policy target.


@contextmanager
def torch_settings(config: RunConfig) -> Iterator[None]:
    device = torch.device(config.device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={config.device}, but torch finds no such GPU; use device=cpu")
    threads = torch.get_num_threads()
    torch.set_num_threads(config.threads)
    torch.set_flush_denormal(True)  # The tails of a sharp softmax would slow a CPU severalfold.
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def open_environments(config: RunConfig, count: int) -> AbstractContextManager[list[Environment]]:
    make_env = learner_module(config.learner).LEARNER.make_env
    return open_all(lambda: make_env(config), count, seed=config.seed, name=config.env)


def make_learner(config: RunConfig, spaces: Spaces, capacity: int) -> Learner:
    streams = spaces.observations.values()
    frame = sum(math.prod(stream.shape) * np.dtype(stream.dtype).itemsize for stream in streams)
    # Frames take their memory only as they are written.
    needed = capacity * (_ROW_BYTES + 4 * spaces.action_size) + min(capacity, config.steps) * frame
    require_memory(f"replay_capacity={capacity}", needed)
    replay = Replay(
        capacity=capacity,
        lanes=config.num_envs,
        action_shape=spaces.action_shape,
        frame_stack=config.frame_stack,
        seed=int(torch.randint(2**62, ())),
    )
    return learner_module(config.learner).LEARNER(config, spaces, replay)


@contextmanager
def _episode_seeds(config: RunConfig, env_steps: int) -> Iterator[Callable[[], int]]:
    """Also seeds torch for the while, since evaluating must not change the course of training."""
    rng = np.random.default_rng([config.seed, env_steps, 1])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**62)))
        yield lambda: int(rng.integers(2**31))


def mean_return(config: RunConfig, actor: Actor, env_steps: int = 0) -> float:
    """Plays `eval_episodes` episodes, which depend on the config's seed and on `env_steps`."""
    if match := learner_module(config.learner).LEARNER.own_match:
        with _episode_seeds(config, env_steps) as next_seed:
            return match(config, actor, next_seed())
    remaining, total = config.eval_episodes, 0.0
    with (
        open_environments(config, min(remaining, _EPISODES_AT_ONCE)) as environments,
        _episode_seeds(config, env_steps) as next_seed,
    ):
        while remaining:
            running = environments[:remaining]
            remaining -= len(running)
            for env in running:
                env.reset(next_seed())
            while running:
                actions = actor(observe(running, config.frame_stack))
                for env, action in zip(running, actions, strict=True):
                    env.step(action)
                    total += env.rewards[-1]
                    del env.frames[: -config.frame_stack]  # Long episodes of images are large.
                running = [env for env in running if not env.done]
    return total / config.eval_episodes


def final_report(config: RunConfig, learner: Learner) -> dict[str, float]:
    """Plays other episodes than any evaluation in training, so stopping early flatters nothing."""
    return learner.report(lambda actor: mean_return(config, actor))


def first_tree(config: RunConfig, learner: Learner) -> str:
    """The search behind the first move of the final report, as a web page."""
    with open_environments(config, 1) as (env,), _episode_seeds(config, 0) as next_seed:
        env.reset(next_seed())
        return learner.search_tree(observe([env], config.frame_stack)).to_html()


@contextmanager
def restored(path: Path, overrides: Sequence[str] = ()) -> Iterator[Learner]:
    """The learner of a checkpoint or a run's folder, ready to play."""
    for override in overrides:
        if override.partition("=")[0].strip().partition(".")[0] in _KEYS_OF_THE_WEIGHTS:
            raise ValueError(f"{override} would change what the checkpoint's weights mean")
    checkpoint = open_checkpoint(path)
    values, spaces = checkpoint.config, Spaces(**checkpoint.spaces)
    if values.get("device") != "cpu" and not torch.cuda.is_available():
        values = {key: value for key, value in values.items() if key not in MACHINE_KEYS}
    stored = stored_config(values)
    if isinstance(stored, AgentSettings):
        # A stored eval_simulations would otherwise hide an override of num_simulations.
        values = {**values, "search": stored.search.for_evaluation().model_dump()}
    config = stored_config(values, overrides)
    with torch_settings(config):
        with open_environments(config, 1) as (env,):
            if not env.spaces.same_task(spaces):
                raise ValueError(f"{config.env} has other observations or actions than {path}")
        learner = make_learner(config, spaces, capacity=1)
        with understanding(path):
            learner.restore(checkpoint.tensors)
        yield learner


def evaluate_checkpoint(
    path: Path, overrides: Sequence[str] = (), tree_path: Path | None = None
) -> dict[str, float]:
    with restored(path, overrides) as learner:
        if tree_path:
            with atomic_path(tree_path) as partial:
                partial.write_text(first_tree(learner.config, learner), encoding="utf-8")
        return final_report(learner.config, learner)
