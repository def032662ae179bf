"""A whole MuZero-style learner of your own: it acts, reanalyses what it has played, and learns.

The world is a corridor. Its left end pays a little and its right end a lot, and either ends the
episode. The network knows nothing of that: it learns a model from play.

    python examples/07_training_loop.py [ROUNDS]
"""

import sys
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, one_hot

import ez

CELLS, MAX_STEPS, DISCOUNT, WIDTH = 9, 12, 0.9, 32
PAYMENTS = torch.tensor([0.2] + [0.0] * (CELLS - 2) + [1.0])
SEARCH = ez.GumbelSearch(num_simulations=8, discount=DISCOUNT)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(CELLS, WIDTH), nn.LayerNorm(WIDTH))
        self.dynamics = nn.Sequential(nn.Linear(WIDTH + 2, 64), nn.SiLU(), nn.Linear(64, WIDTH + 2))
        self.heads = nn.Sequential(nn.Linear(WIDTH, 64), nn.SiLU(), nn.Linear(64, 3))

    def root(self, observation: dict[str, Tensor]) -> ez.Root:
        state = self.encoder(observation["observation"])
        value, logits = self.heads(state).split([1, 2], 1)
        return ez.Root(state=state, value=value[:, 0], logits=logits)

    def step(self, state: Tensor, action: Tensor) -> ez.Step:
        following = self.dynamics(torch.cat([state, one_hot(action, 2)], 1))
        state, reward, goes_on = following.split([WIDTH, 1, 1], 1)
        value, logits = self.heads(state).split([1, 2], 1)
        discount = DISCOUNT * goes_on[:, 0].sigmoid()  # Near 0 where it expects an ending.
        return ez.Step(
            state=state, reward=reward[:, 0], discount=discount, value=value[:, 0], logits=logits
        )


def observe(cells: Tensor) -> dict[str, Tensor]:
    return {"observation": one_hot(cells, CELLS).float()}


def act(network: Network, first_id: int) -> list[dict[str, Any]]:
    """An episode from each inner cell, as rows of the episode format (docs/formats.md)."""
    path, actions = [torch.arange(1, CELLS - 1)], []
    for _ in range(MAX_STEPS):
        action = SEARCH(network.step, network.root(observe(path[-1]))).action
        at_random = torch.rand(len(action)) < 0.3  # A model cannot plan for what it has not seen.
        actions.append(torch.where(at_random, torch.randint_like(action, 2), action))
        path.append((path[-1] + 2 * actions[-1] - 1).clamp(0, CELLS - 1))

    rows = []
    for game, cells in enumerate(torch.stack(path, 1)):
        for step, cell in enumerate(cells):
            ended = bool(PAYMENTS[cell] > 0)
            row = {"episode": first_id + game, "step": step, "terminated": ended}
            row |= {"observation": observe(cell)["observation"].tolist()}
            if ended or step == MAX_STEPS:
                rows.append(row | {"action": None, "reward": None})
                break
            move = {
                "action": actions[step][game].item(),
                "reward": PAYMENTS[cells[step + 1]].item(),
            }
            rows.append(row | move)
    return rows


def learn(
    network: Network, optimiser: torch.optim.Optimizer, episodes: pa.Table, seed: int
) -> None:
    planner = ez.reanalyze.Planner(root=network.root, model=network.step, search=SEARCH)
    targets = ez.reanalyze.targets(planner, episodes, seed=seed)
    policy, q_values = (torch.tensor(targets[name].to_pylist()) for name in ("policy", "q_values"))
    value = (policy * q_values).sum(1)  # Result.policy_value. It is 0 where an episode has ended.

    observation = {"observation": torch.tensor(episodes["observation"].to_pylist())}
    moved = torch.tensor(episodes["action"].is_valid().to_pylist()).nonzero()[:, 0]
    action, reward = (
        torch.tensor(episodes[n].drop_null().to_pylist()) for n in ("action", "reward")
    )
    value[moved] = reward + DISCOUNT * value[moved + 1]  # One real step, and then the search's.
    discount = DISCOUNT * ~torch.tensor(episodes["terminated"].to_pylist())[moved + 1]
    for _ in range(20):
        root = network.root(observation)
        step = network.step(root.state[moved], action)
        loss = mse_loss(root.value, value) + 0.1 * cross_entropy(root.logits[moved], policy[moved])
        loss += mse_loss(step.reward, reward) + mse_loss(step.value, value[moved + 1])
        loss += mse_loss(step.state, root.state[moved + 1].detach())
        loss += mse_loss(step.discount, discount)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def main(rounds: int = 25, seed: int = 0) -> ez.Root:
    torch.manual_seed(seed)
    network, rows = Network(), []
    optimiser = torch.optim.Adam(network.parameters(), lr=0.005)
    for number in range(rounds):
        rows += act(network, first_id=number * CELLS)
        learn(network, optimiser, pa.Table.from_pylist(rows), seed=number)

    learned = network.root(observe(torch.arange(1, CELLS - 1)))
    print("values:", *(f"{value:.2f}" for value in learned.value.tolist()))
    print("moves: ", *(["left", "right"][action] for action in learned.logits.argmax(1)))
    return learned


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
