"""A user's own loop of acting, reanalysis in memory and learning."""

import runpy
from pathlib import Path

import torch

example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "07_training_loop.py"))


def test_it_learns_to_pass_up_the_near_reward_and_what_that_is_worth():
    learned = example["main"]()
    assert learned.logits.argmax(1).tolist() == [1] * 7

    # A target starts with the step that was played, and 15% of those go left at random.
    best = 0.9 ** torch.arange(6, -1, -1)
    left = torch.cat([torch.tensor([0.2]), 0.9 * best[:-1]])
    torch.testing.assert_close(learned.value, 0.85 * best + 0.15 * left, atol=0.1, rtol=0)
