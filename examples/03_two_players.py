"""A two-player game with masks and tree reuse: k in a row, searched with its true rules.

A player who keeps its tree between moves meets one who does not, at equal new simulations.

    python examples/03_two_players.py [GAMES]
"""

import sys
from itertools import product

import torch
from torch import Tensor

import ez


class InARow:
    """A board is [cells]: 1 for the player to move, −1 for the other."""

    def __init__(self, size: int = 3, length: int = 3, sharpness: float = 0) -> None:
        self.cells = size * size
        lines = []
        directions = [(0, 1), (1, 0), (1, 1), (1, -1)]
        for row, column, (down, across) in product(range(size), range(size), directions):
            line = [(row + i * down, column + i * across) for i in range(length)]
            if all(0 <= r < size and 0 <= c < size for r, c in line):
                lines.append([r * size + c for r, c in line])
        self.lines = torch.tensor(lines)
        self.on_line = torch.zeros(len(lines), self.cells).scatter(1, self.lines, 1)
        self.sharpness = sharpness

    def root(self, board: Tensor) -> ez.Root:
        """Values are zero. The prior is uniform, or favours cells on lines that one side holds."""
        lead = board[:, self.lines].sum(2).abs().float()
        logits = self.sharpness * lead @ self.on_line
        return ez.Root(state=board, value=torch.zeros(len(board)), logits=logits, legal=board == 0)

    def step(self, board: Tensor, action: Tensor) -> ez.Step:
        board = board.scatter(1, action[:, None], 1)
        won = (board[:, self.lines] == 1).all(2).any(1)
        turned = self.root(-board)
        return ez.Step(
            state=turned.state,
            reward=won,
            done=won | (board != 0).all(1),
            value=turned.value,
            logits=turned.logits,
            legal=turned.legal,
        )


def play(game: InARow, search: ez.GumbelSearch | ez.PUCTSearch, games: int, first: bool) -> Tensor:
    """+1, 0 or −1 for the player who reuses its tree and moves `first` or second."""
    board = torch.zeros(games, game.cells, dtype=torch.int8)
    outcome = torch.zeros(games)
    over = torch.zeros(games, dtype=torch.bool)
    options = {"temperature": 0} if isinstance(search, ez.PUCTSearch) else {}
    tree, reusing = None, first
    while not over.all():
        root = game.root(board)
        root.legal &= ~over[:, None]  # A root without a legal action is skipped.
        if reusing:
            result = search(game.step, root, tree=tree, keep_tree=True, **options)
            tree = result.tree
        else:
            result = search(game.step, root, **options)
        if tree is not None:
            tree = tree.advance(result.action)  # Past either player's move.

        step = game.step(board, result.action.clamp(min=0))
        outcome[step.reward & ~over] = 1 if reusing else -1
        board, over, reusing = step.state, over | step.done, not reusing
    return outcome


def main(games: int = 2000) -> None:
    torch.manual_seed(0)
    players = {"uniform prior": InARow(5, 4), "sharp prior": InARow(5, 4, sharpness=2)}
    for (name, game), kind in product(players.items(), (ez.GumbelSearch, ez.PUCTSearch)):
        # The discount −1 hands the turn to the opponent after every move.
        search = kind(num_simulations=50, discount=-1, variant="efficientzero")
        outcome = torch.cat([play(game, search, games // 2, first) for first in (True, False)])
        wins, draws, losses = ((outcome == value).sum().item() for value in (1, 0, -1))
        print(f"{name}, {kind.__name__}, with reuse: {wins} wins, {draws} draws, {losses} losses")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
