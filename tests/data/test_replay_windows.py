import numpy as np
import pytest

from ez.data.episodes import Episode
from ez.data.replay import Replay
from ez.data.targets import n_step_parts, value_prefixes


def frame(number):
    return {"observation": np.array(number)}


def replay_of(rewards, terminated):
    """One episode in one lane, so step t is row t."""
    replay = Replay(capacity=20, lanes=1, action_shape=(), seed=0)
    replay.add_episode(
        Episode(
            id=0,
            observations={"observation": np.arange(len(rewards) + 1)},
            actions=np.ones(len(rewards), np.int64),
            rewards=np.array(rewards, np.float32),
            terminated=terminated,
            truncated=not terminated,
        )
    )
    return replay


@pytest.mark.parametrize(
    ("terminated", "expected"),
    [(True, [1 + 1 + 25, 2 + 2, 4, 0]), (False, [1 + 1 + 25, 2 + 2 + 25, 4 + 50, 100])],
)
def test_only_termination_stops_the_bootstrap(terminated, expected):
    window = replay_of([1, 2, 4], terminated).window(np.array([0]), 5)
    rewards, weights = n_step_parts(window, steps=2, discount=0.5)
    assert (rewards + weights * 100)[0].tolist() == expected


def test_value_prefixes_restart_at_the_horizon():
    assert value_prefixes(np.array([[1, 2, 3, 4, 5]]), 2).tolist() == [[1, 3, 3, 7, 5]]


def test_stacks_and_windows_match_plain_lists_while_the_ring_wraps():
    rng = np.random.default_rng(0)
    replay = Replay(capacity=30, lanes=3, action_shape=(), frame_stack=3, seed=0)
    mine = replay.add_column((), np.int64, fill=-1)
    episodes = [[lane] for lane in range(3)]  # Every frame is a number of its own.
    episode_of = dict(enumerate(episodes))
    for lane in range(3):
        replay.start(lane, frame(lane))
    for _ in range(300):
        lane, number = int(rng.integers(3)), len(episode_of)
        replay.add(lane, number, number, frame(number), terminated=False)
        episodes[lane].append(number)
        episode_of[number] = episodes[lane]
        if rng.random() < 0.15:
            episodes[lane] = episode_of[number + 1] = [number + 1]
            replay.start(lane, frame(number + 1))
        assert mine[replay.heads[lane]] == -1
        mine[:] = 5

        rows = np.append(replay.sample(4), replay.sample_by_priority(4, 1.0)[0])
        window = replay.window(rows, 4)
        assert window.real[:, 0].all()
        for stack, rewards in zip(
            replay.observations(rows)["observation"], window.rewards, strict=True
        ):
            episode = episode_of[stack[-1]]
            step = episode.index(stack[-1])
            assert stack.tolist() == [episode[max(step - back, 0)] for back in (2, 1, 0)]
            assert rewards.tolist() == [*episode[step + 1 :], 0, 0, 0, 0][:4]


def test_sampling_follows_priorities_and_weights_undo_it():
    replay = replay_of([0, 0], terminated=True)
    replay.set_priorities(np.array([0, 1]), np.array([100.0, -900.0]), exponent=0.5)
    rows, weights = replay.sample_by_priority(20_000, correction=1.0)
    assert np.bincount(rows) / len(rows) == pytest.approx([0.25, 0.75], abs=0.01)
    assert weights == pytest.approx(np.where(rows == 0, 1, 1 / 3), abs=1e-4)


def test_latest_gives_the_last_steps_of_every_lane():
    replay = Replay(capacity=100, lanes=2, action_shape=())
    for lane in range(2):
        replay.start(lane, frame(0))
    for number in range(10):
        replay.add(number % 2, 0, number, frame(0), terminated=number == 7)
        if number == 7:
            replay.start(1, frame(0))
    assert sorted(replay.window(replay.latest(4), 1).rewards[:, 0]) == [6, 7, 8, 9]


def test_terminal_rows_are_not_positions():
    assert replay_of([0, 0], terminated=True).positions().tolist() == [0, 1]
    assert replay_of([0, 0], terminated=False).positions().tolist() == [0, 1, 2]
