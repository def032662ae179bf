"""The run loop that every learner shares: play, learn, evaluate, save."""

import io
import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeInt
from pydantic.dataclasses import dataclass
from tqdm import tqdm

from ...data.checkpoint import Checkpoint, load_checkpoint, save_checkpoint, understanding
from ...data.episodes import Episode, read_episodes, write_episodes
from ...models.agent import agent_class
from ...models.spaces import Spaces
from ..config import RunConfig, open_checkpoint, stored_config
from ..config.reading import read_values
from ..envs.environment import Environment
from ..sources.base import Source
from ..sources.play import LocalPlay
from ..sources.stored import Stored
from .evaluation import (
    MACHINE_KEYS,
    final_report,
    make_learner,
    mean_return,
    open_environments,
    torch_settings,
)
from .folder import RunFolder
from .images import with_tables

# Any other key could make the stored network or replay mean something else.
RESUME_KEYS = (
    "steps",
    "stop_return",
    *MACHINE_KEYS,
    "threads",
    "eval_every",
    "eval_episodes",
    "checkpoint_every",
    "tensorboard",
)
BEST_FILE = "best.safetensors"


class Cluster(NamedTuple):
    """Where a run plays. It is no part of the config, so a run may move between the two ways."""

    address: str | None = None  # Of Ray. None plays in this process.
    actors: int | None = None

    def check(self, config: RunConfig) -> None:
        if self.address is None:
            if self.actors is not None:
                raise ValueError("--actors needs --ray")
        elif agent_class(config.learner) is None:
            raise ValueError(f"--ray needs a learner that searches, unlike {config.learner}")
        elif getattr(config, "targets", None):
            raise ValueError("--ray has nothing to do for a run that is given its targets")
        elif self.actors is not None and not 1 <= self.actors <= config.num_envs:
            raise ValueError(f"--actors must be from 1 to num_envs={config.num_envs}")


IN_PROCESS = Cluster()


@dataclass
class Progress:
    env_steps: NonNegativeInt = 0
    episodes: NonNegativeInt = 0
    episode_files: NonNegativeInt = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    last_eval_return: float | None = None


def train(config: RunConfig, path: Path, cluster: Cluster = IN_PROCESS) -> dict[str, float]:
    """Trains in a new folder, and returns the summary."""
    folder = RunFolder(path)
    with folder.locked():
        folder.require_unused()
        return _run(config, folder, None, cluster)


def resume(
    path: Path, overrides: Sequence[str] = (), cluster: Cluster = IN_PROCESS
) -> dict[str, float]:
    """Goes on from the folder's checkpoint, with its optimiser and replay."""
    folder = RunFolder(path)
    for override in overrides:
        if override.partition("=")[0] not in RESUME_KEYS:
            raise ValueError(f"--resume takes only {', '.join(RESUME_KEYS)}; not {override}")
    with folder.locked():
        folder.require_run()
        checkpoint = open_checkpoint(folder.checkpoint)
        return _run(_resumed_config(folder, checkpoint, overrides), folder, checkpoint, cluster)


def _resumed_config(
    folder: RunFolder, checkpoint: Checkpoint, overrides: Sequence[str]
) -> RunConfig:
    config = stored_config(read_values(folder.config), overrides)
    with understanding(folder.checkpoint):
        if config.steps < (played := Progress(**checkpoint.progress).env_steps):
            raise ValueError(f"steps={config.steps}, but the run has already played {played}")
    stored = stored_config(checkpoint.config)
    for key, value in config:
        if key not in RESUME_KEYS and value != getattr(stored, key):
            raise ValueError(f"{key} in {folder.config} differs from the checkpoint's")
    return config


def _run(
    config: RunConfig, folder: RunFolder, checkpoint: Checkpoint | None, cluster: Cluster
) -> dict[str, float]:
    cluster.check(config)
    with torch_settings(config), open_environments(config, config.num_envs) as environments:
        run = Run(config, folder, environments, checkpoint)
        with (
            run.open_source(cluster) as source,
            folder.claimed(config, run.progress.env_steps, run.progress.episode_files),
        ):
            run.train(source)
            return run.finish()


class Run:
    def __init__(
        self,
        config: RunConfig,
        folder: RunFolder,
        environments: list[Environment],
        checkpoint: Checkpoint | None,
    ) -> None:
        self.config, self.folder, self.environments = config, folder, environments
        self.progress = Progress(**checkpoint.progress) if checkpoint else Progress()
        self._clocks = time.monotonic(), time.process_time()
        self._figures: dict[str, list[float]] = defaultdict(list)  # Since the last line logged.
        self._unsaved: list[Episode] = []

        self.rng = np.random.default_rng([config.seed, self.progress.env_steps])
        torch.manual_seed(int(self.rng.integers(2**62)))
        spaces = Spaces(**checkpoint.spaces) if checkpoint else with_tables(environments[0], config)
        if not spaces.same_task(environments[0].spaces):
            raise ValueError(f"{config.env} has other observations or actions than {folder.path}")
        self.learner = make_learner(config, spaces, config.replay_capacity)
        self.replay = self.learner.replay
        self._best_file, self._best_return = folder.path / BEST_FILE, -math.inf
        if checkpoint:
            with understanding(folder.checkpoint):
                self._restore(checkpoint)
        self.learner.prepare([env.env for env in environments])

    @contextmanager
    def open_source(self, cluster: Cluster) -> Iterator[Source]:
        config, learner, environments = self.config, self.learner, self.environments
        offline = getattr(config, "episodes", None)
        stored = Stored(config, learner, environments[0]) if offline else None
        if cluster.address is None:
            yield stored or LocalPlay(config, learner, environments, self.rng)
        else:
            from ..sources.cluster import on_ray  # Ray is an extra.

            with on_ray(
                config, learner, environments, self.rng, cluster.address, cluster.actors
            ) as source:
                yield source

    def train(self, source: Source) -> None:
        config, progress = self.config, self.progress
        bar = tqdm(total=config.steps, initial=progress.env_steps, unit="step", mininterval=1)
        with bar, _deferred_interrupt() as interrupted:
            self._save()  # From here on, a killed run can be resumed.
            while not self._finished():
                before = progress.env_steps
                self._take_steps(source)
                bar.update(progress.env_steps - before)
                if progress.env_steps >= config.warmup_steps:
                    for _ in range(self._due(before, config.train_every)):
                        self._note(self.learner.learn(progress.env_steps))
                evaluate = self._due(before, config.eval_every) or self._finished()
                if evaluate:
                    bar.set_postfix(eval_return=f"{self._evaluate():.3g}")
                if evaluate or self._due(before, max(1, config.steps // 100)):
                    self._log()
                if interrupted.is_set():
                    self._save(source.running())
                    raise KeyboardInterrupt(f"stopped; go on with --resume {self.folder.path}")
                if self._due(before, config.checkpoint_every):
                    self._save(source.running())
            for episode in source.running():
                self._keep(episode)
            self._save()

    def finish(self) -> dict[str, float]:
        summary = final_report(self.config, self.learner)
        self.folder.draw_curve(self.config.env)
        self._tick()
        for key in ("env_steps", "seconds", "cpu_seconds"):
            summary[key] = getattr(self.progress, key)
        self.folder.write_summary(summary)
        return summary

    def _evaluate(self) -> float:
        steps = self.progress.env_steps
        figures = self.learner.evaluate(lambda actor: mean_return(self.config, actor, steps))
        self._note(figures)
        score = self.progress.last_eval_return = figures["eval_return"]
        if score >= self._best_return:  # Of equals, the later one has learned for longer.
            self._best_return = score
            self._write(self._best_file, self.learner.state_dict())
        return score

    def _finished(self) -> bool:
        goal, score = self.config.stop_return, self.progress.last_eval_return
        reached = goal is not None and score is not None and score >= goal
        return reached or self.progress.env_steps >= self.config.steps

    def _due(self, before: int, period: int) -> int:
        """How many multiples of `period` the step count has passed since it was `before`."""
        return self.progress.env_steps // period - before // period

    def _take_steps(self, source: Source) -> None:
        self.progress.env_steps += source.advance(self.progress.env_steps)
        for episode in source.ended:
            self._note(self.learner.episode_figures(episode))
            self._keep(episode)
        source.ended.clear()

    def _keep(self, episode: Episode) -> None:
        self._unsaved.append(replace(episode, id=self.progress.episodes))
        self.progress.episodes += 1

    def _note(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self._figures[name].append(value)

    def _tick(self) -> None:
        (wall, cpu), self._clocks = self._clocks, (time.monotonic(), time.process_time())
        self.progress.seconds += self._clocks[0] - wall
        self.progress.cpu_seconds += self._clocks[1] - cpu

    def _log(self) -> None:
        self._tick()
        row = {"env_steps": self.progress.env_steps, "seconds": round(self.progress.seconds, 2)}
        row["cpu_seconds"] = round(self.progress.cpu_seconds, 2)
        self.folder.log(row | {name: float(np.mean(v)) for name, v in self._figures.items()})
        self._figures.clear()

    def _save(self, running: Sequence[Episode] = ()) -> None:
        """Episodes go first: the checkpoint counts their files, and so commits them."""
        progress = self.progress
        if self._unsaved:
            self.folder.write_episodes(progress.episode_files, self._unsaved)
            progress.episode_files += 1
            self._unsaved = []
        tensors = self.learner.checkpoint_tensors()
        if running:
            episodes = [replace(each, id=i) for i, each in enumerate(running, progress.episodes)]
            parquet = io.BytesIO()
            write_episodes(parquet, episodes)
            tensors["running_episodes"] = torch.frombuffer(parquet.getbuffer(), dtype=torch.uint8)
        self._write(self.folder.checkpoint, tensors)

    def _write(self, path: Path, tensors: dict[str, torch.Tensor]) -> None:
        self._tick()
        checkpoint = Checkpoint(
            config=self.config.model_dump(mode="json"),
            spaces=self.learner.spaces.model_dump(mode="json"),
            tensors=tensors,
            progress=asdict(self.progress),
        )
        save_checkpoint(path, checkpoint)

    def _restore(self, checkpoint: Checkpoint) -> None:
        """Environments cannot be restored in general, so running episodes end as truncated."""
        self.learner.restore(checkpoint.tensors)
        if self._best_file.exists():  # After a kill it may be newer than the checkpoint.
            try:
                with understanding(self._best_file):
                    best = load_checkpoint(self._best_file)
                    self._best_return = float(best.progress["last_eval_return"])
            except ValueError as error:
                raise ValueError(f"{error}; remove it to go on") from error
        if "running_episodes" in checkpoint.tensors:
            parquet = io.BytesIO(checkpoint.tensors["running_episodes"].numpy().tobytes())
            for episode in read_episodes(parquet, str(self.folder.checkpoint)):
                self._keep(episode)
        for episodes in (self.folder.read_episodes(self.progress.episode_files), self._unsaved):
            for episode in episodes:
                self.replay.add_episode(episode)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C or SIGTERM into a flag, so that no update is saved half done."""
    interrupted = threading.Event()

    def handle(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
