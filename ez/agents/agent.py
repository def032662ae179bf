"""A network joined to a search: the one planner of acting, evaluation, play and reanalysis."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.checkpoint import Checkpoint, understanding
from ..envs.actions import native_action
from ..envs.games.game import BOARD, Game
from ..envs.games.loading import load_game
from ..envs.reader import Reader
from ..envs.spaces import Spaces
from ..mcts import compiled
from ..mcts.core.records import Root
from ..mcts.cuda.graphs import padded_rows
from ..mcts.searches import Search
from ..mcts.tree.result import Result
from ..models.own_network import OwnModel
from ..models.weights import built_if_it_fits, load_weights, require_device
from ..models.world_model import StockModel, TurnHead, WorldModel
from .dynamics import LearnedDynamics
from .settings import AGENT_SETTINGS, AgentSettings
from .stored import open_checkpoint, trusting
from .true_rules import TrueRules

# A run of fewer steps saves less than the seconds that the first trace takes.
_STEPS_WORTH_COMPILING = 10_000
_MACHINE_KEYS = ("precision", "tree_device", "cuda_graph")


@dataclass(kw_only=True, eq=False)
class Agent:
    """`agent.search(agent.model, agent.root(observations))` plans, and `act` does all of that.

    Both take a batch of observations as the environment gives them, or for a game a list of states.
    """

    search: Search
    model: Any = field(repr=False)
    """What the search calls."""
    game: Any
    """The rules, if it plays a game: `initial_state`, `player`, `legal_actions` and `step`."""
    network: WorldModel = field(repr=False)
    settings: AgentSettings = field(repr=False)
    spaces: Spaces = field(repr=False)
    dynamics: LearnedDynamics | TrueRules = field(repr=False)
    reanalysis_search: Search = field(repr=False)  # In the sizes for stored positions.
    reader: Reader | None = field(default=None, repr=False)  # Made on first use.

    def root(self, observation: Any, legal: Any = None) -> Root:
        """`legal` is bool [B, A], for an environment that keeps its mask in `info`."""
        self.reader = self.reader or Reader(self.settings)
        try:
            frames = self.reader.frames(observation)
            if self.game and not frames["legal"].any(-1).all():
                raise ValueError("one of these games is over")
        except (ValueError, TypeError, LookupError) as error:
            what = "a list of states" if self.game else "a batch of observations"
            wanted = f"{what} of {self.settings.env}, so a list even for one"
            raise ValueError(f"the agent takes {wanted}: {error}") from error
        root = self.root_of(frames)
        return root if legal is None else replace(root, legal=legal)

    def act(self, observation: Any, legal: Any = None) -> np.ndarray:
        """The best action for each observation, as the environment takes it. It never explores."""
        root = self.root(observation, legal)
        ids = np.zeros(len(root.value), np.int64)  # So that no action depends on its batch.
        result = self.search(self.model, root, seed=0, root_ids=ids, explore=False)
        space = self.reader and self.reader.action_space
        return np.array([native_action(space, action) for action in result.action.cpu().numpy()])

    # The rest is internal. Frames are columns [B, frame_stack, ...], as an episode file names them.

    @torch.no_grad()
    def root_of(self, frames: Mapping[str, Any]) -> Root:
        return self.dynamics.root(frames)

    def plan(self, frames: Mapping[str, Any], **arguments: Any) -> Result:
        return self.search(self.model, self.root_of(frames), explore=False, **arguments)

    def best_actions(self, frames: Mapping[str, Any]) -> np.ndarray:
        frames, count = self.padded(frames)
        return self.plan(frames).action.cpu().numpy()[:count]

    def padded(self, frames: Mapping[str, Any]) -> tuple[Mapping[str, Any], int]:
        """Frames whose number varies, in a size that has a graph; and how many there were."""
        count = len(next(iter(frames.values())))
        rows = padded_rows(count) if self.search.cuda_graph else slice(None)
        return {name: column[rows] for name, column in frames.items()}, count

    def policy_actions(self, frames: Mapping[str, Any]) -> np.ndarray:
        """The bare policy's likeliest, without any search."""
        root: Any = self.root_of(frames)
        if root.proposal:
            return self.network.decode_action(root.proposal[0].tanh()).cpu().numpy()
        logits = root.logits if root.legal is None else root.logits.where(root.legal, -torch.inf)
        return logits.argmax(1).cpu().numpy()

    def for_evaluation(self) -> "Agent":
        keys = self.settings.search.for_evaluation()
        return replace(self, search=self.settings.make_search(keys, self.spaces, self.network.unit))

    def load(self, tensors: Mapping[str, torch.Tensor], prefix: str = "") -> None:
        load_weights(self.network, tensors, prefix)
        self.follow_unit()

    def follow_unit(self) -> None:
        """To be called when the rewards' unit may have changed, which the searches depend on."""
        self.search, self.reanalysis_search = _searches(self.settings, self.spaces, self.network)

    @torch.no_grad()
    def compile(self, wanted: bool | None, steps: int) -> None:
        """Follows the key `compile` of a run with this many steps."""
        is_plain = self.network.device.type == "cpu" and self.settings.precision == "float32"
        pays = is_plain and steps >= _STEPS_WORTH_COMPILING
        if wanted or (wanted is None and pays and not compiled.what_is_missing()):
            try:
                self.dynamics.trace(model := compiled.compile(self.model))
                self.model = model
            except Exception as error:  # The user's own code runs here, on blank observations.
                if wanted:
                    raise
                logging.getLogger(__name__).warning("Searching without compile=true: %s", error)


def make_agent(settings: AgentSettings, spaces: Spaces, device: Any = "cpu") -> Agent:
    """An untrained one."""
    knows_rules = settings.learner == "alphazero"
    if knows_rules and (settings.tree_device == "cuda" or settings.cuda_graph):
        raise ValueError("the true rules run on the host: no tree_device=cuda or cuda_graph")
    if settings.search.of_the_rule["solver"] and not knows_rules:
        raise ValueError("search.solver needs true rules, which only learner=alphazero has")
    settings.search.require_effect(spaces)
    game: Any = load_game(settings.env, settings.env_kwargs) if settings.plays_game else None
    num_values = game.num_values if game else 1
    if game:
        _require_fit(game, settings)
    seen = spaces.with_streams({BOARD: spaces.observations[BOARD]}) if game else spaces
    network: WorldModel
    if settings.network.factory:
        network = OwnModel(seen, settings, num_values, has_dynamics=not knows_rules)
    else:
        network = built_if_it_fits(lambda: StockModel(seen, settings, num_values))
    if game and not knows_rules:
        network.turn_head = TurnHead(network.flat_size, settings.network.hidden_size)
    network.to(device).eval()
    dynamics = (
        TrueRules(network, settings, game) if knows_rules else LearnedDynamics(network, settings)
    )
    search, reanalysis_search = _searches(settings, spaces, network)
    return Agent(
        search=search,
        reanalysis_search=reanalysis_search,
        model=dynamics.model,
        game=game,
        network=network,
        settings=settings,
        spaces=spaces,
        dynamics=dynamics,
    )


def _searches(settings: AgentSettings, spaces: Spaces, network: WorldModel) -> list[Search]:
    """That of play in training, and that of reanalysis."""
    both = (settings.search, settings.search.for_reanalysis())
    return [settings.make_search(keys, spaces, network.unit) for keys in both]


def _require_fit(game: Game, settings: AgentSettings) -> None:
    if settings.learner == "muzero" and (game.num_values > 1 or game.num_outcomes):
        needs = "one player or two opponents, and no chance moves"
        raise ValueError(f"muzero needs {needs}; learn {settings.env} with learner=alphazero")
    if settings.search.of_the_rule["solver"] and not game.suits_the_solver:
        needs = "a game that pays only at its end, from -1 to 1"
        raise ValueError(f"search.solver needs {needs}, unlike {game.name}")
    if game.num_outcomes and settings.search.reuse:
        raise ValueError(f"search.reuse needs a game without chance moves, unlike {game.name}")
    if game.num_values > 1 and "belief" in (settings.search.rule, settings.search.eval_rule):
        raise ValueError(f"the belief rule needs one player or two opponents, unlike {game.name}")


def agent_of(checkpoint: Checkpoint, device: Any = "cpu") -> Agent:
    """With the search of its training. The keys that suited its machine are left behind."""
    config = {key: value for key, value in checkpoint.config.items() if key not in _MACHINE_KEYS}
    if (kind := AGENT_SETTINGS.get(learner := config["learner"])) is None:
        raise ValueError(f"a checkpoint of the {learner} learner has no model to search with")
    with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random numbers alone.
        agent = make_agent(kind.taken_from(config), Spaces(**checkpoint.spaces), device)
    agent.load(checkpoint.tensors, "network.")
    return agent


def load_agent(
    run: str | Path, device: str | torch.device = "cpu", *, trust_code: bool = False
) -> Agent:
    """The trained agent of a run that searches, with the search that its evaluations use.

        agent = ez.load_agent("runs/cartpole-1")
        actions = agent.act(observations)
        deeper = dataclasses.replace(agent.search, num_simulations=200)
        result = deeper(agent.model, agent.root(observations))

    Args:
        run: The run's folder, or a checkpoint file.
        device: Where the network runs.
        trust_code: Imports the Python code that the run names, such as its own network.
    """
    with trusting(trust_code), understanding(Path(run)):
        return agent_of(open_checkpoint(run), require_device(device)).for_evaluation()
