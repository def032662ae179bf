"""The run loop that every learner shares: play, learn, evaluate, save."""

import io
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ...data.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from ...data.episodes import Episode, read_episodes, write_episodes
from ..config import RunConfig, load_config, make_config
from ..envs.environment import Environment, observe
from .evaluation import final_report, make_learner, mean_return, open_environments, torch_settings
from .folder import RunFolder

# Any other key could make the stored network or replay mean something else.
RESUME_KEYS = (
    "steps",
    "stop_return",
    "device",
    "threads",
    "eval_every",
    "eval_episodes",
    "checkpoint_every",
    "tensorboard",
)


@dataclass
class Progress:
    env_steps: int = 0
    episodes: int = 0
    episode_files: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    last_eval_return: float | None = None


def train(config: RunConfig, path: Path) -> dict[str, float]:
    """Trains in a new folder, and returns the summary."""
    folder = RunFolder(path)
    folder.require_unused()
    return _run(config, folder, None)


def resume(path: Path, overrides: Sequence[str] = ()) -> dict[str, float]:
    """Goes on from the folder's checkpoint, with its optimiser and replay."""
    folder = RunFolder(path)
    for override in overrides:
        if override.partition("=")[0] not in RESUME_KEYS:
            raise ValueError(f"--resume takes only {', '.join(RESUME_KEYS)}; not {override}")
    if not folder.config.is_file():
        raise FileNotFoundError(f"{path} holds no run to resume")
    checkpoint = load_checkpoint(folder.checkpoint)
    config = load_config(folder.config, overrides)
    if config.steps < (played := checkpoint.progress["env_steps"]):
        raise ValueError(f"steps={config.steps}, but the run has already played {played}")
    stored = make_config(checkpoint.config)
    for key, value in config:
        if key not in RESUME_KEYS and value != getattr(stored, key):
            raise ValueError(f"{key} in {folder.config} differs from the checkpoint's")
    return _run(config, folder, checkpoint)


def _run(config: RunConfig, folder: RunFolder, checkpoint: Checkpoint | None) -> dict[str, float]:
    with torch_settings(config), open_environments(config, config.num_envs) as environments:
        run = Run(config, folder, environments, checkpoint)
        with folder.claimed(config, run.progress.env_steps, run.progress.episode_files):
            run.train()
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
        self.learner = make_learner(config, environments[0].spaces, config.replay_capacity)
        self.replay = self.learner.replay
        if checkpoint:
            self._restore(checkpoint)
        self.learner.prepare([env.env for env in environments])
        for lane, env in enumerate(environments):
            env.reset(int(self.rng.integers(2**31)))
            self.replay.start(lane, env.frames[0])

    def train(self) -> None:
        config, progress = self.config, self.progress
        bar = tqdm(total=config.steps, initial=progress.env_steps, unit="step", mininterval=1)
        with bar, _deferred_interrupt() as interrupted:
            self._save()  # From here on, a killed run can be resumed.
            while not self._finished():
                before = progress.env_steps
                self._play()
                bar.update(progress.env_steps - before)
                if progress.env_steps >= config.warmup_steps:
                    for _ in range(self._due(before, config.train_every)):
                        for name, value in self.learner.learn(progress.env_steps).items():
                            self._figures[name].append(value)
                evaluate = self._due(before, config.eval_every) or self._finished()
                if evaluate:
                    bar.set_postfix(eval_return=f"{self._evaluate():.1f}")
                if evaluate or self._due(before, max(1, config.steps // 100)):
                    self._log()
                if interrupted.is_set():
                    self._save()
                    raise KeyboardInterrupt(f"stopped; go on with --resume {self.folder.path}")
                if self._due(before, config.checkpoint_every):
                    self._save()
            for env in self.environments:
                if env.rewards:
                    self._keep(env.episode(progress.episodes))
                    env.reset()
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
        for name, value in figures.items():
            self._figures[name].append(value)
        self.progress.last_eval_return = figures["eval_return"]
        return figures["eval_return"]

    def _finished(self) -> bool:
        goal, score = self.config.stop_return, self.progress.last_eval_return
        reached = goal is not None and score is not None and score >= goal
        return reached or self.progress.env_steps >= self.config.steps

    def _due(self, before: int, period: int) -> int:
        """How many multiples of `period` the step count has passed since it was `before`."""
        return self.progress.env_steps // period - before // period

    def _play(self) -> None:
        """One step in each environment, as far as the budget goes."""
        config, progress = self.config, self.progress
        if not self.learner.plays:
            progress.env_steps = min(progress.env_steps + config.num_envs, config.steps)
            return
        if progress.env_steps < config.warmup_steps:
            actions = np.array([env.random_action(self.rng) for env in self.environments])
        else:
            observation = observe(self.environments, config.frame_stack)
            actions = self.learner.explore(observation, progress.env_steps)
        for lane, env in enumerate(self.environments[: config.steps - progress.env_steps]):
            env.step(actions[lane])
            progress.env_steps += 1
            self.replay.add(lane, actions[lane], env.rewards[-1], env.frames[-1], env.terminated)
            if env.done:
                self._figures["train_return"].append(sum(env.rewards))
                self._keep(env.episode(progress.episodes))
                env.reset()
                self.replay.start(lane, env.frames[0])
                self.learner.episode_ended(lane)

    def _keep(self, episode: Episode) -> None:
        self._unsaved.append(episode)
        self.progress.episodes += 1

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

    def _save(self) -> None:
        """Episodes go first: the checkpoint counts their files, and so commits them."""
        progress = self.progress
        if self._unsaved:
            self.folder.write_episodes(progress.episode_files, self._unsaved)
            progress.episode_files += 1
            self._unsaved = []
        tensors = self.learner.checkpoint_tensors()
        if running := [env for env in self.environments if env.rewards]:
            episodes = [env.episode(i) for i, env in enumerate(running, progress.episodes)]
            parquet = io.BytesIO()
            write_episodes(parquet, episodes)
            tensors["running_episodes"] = torch.frombuffer(parquet.getbuffer(), dtype=torch.uint8)
        self._tick()
        checkpoint = Checkpoint(
            config=self.config.model_dump(mode="json"),
            spaces=self.learner.spaces.model_dump(mode="json"),
            tensors=tensors,
            progress=asdict(progress),
        )
        save_checkpoint(self.folder.checkpoint, checkpoint)

    def _restore(self, checkpoint: Checkpoint) -> None:
        """Environments cannot be restored in general, so running episodes end as truncated."""
        self.learner.restore(checkpoint.tensors)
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
