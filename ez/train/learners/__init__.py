"""One module per learner, named by the config's `learner` key.

A module defines `Config`, a subclass of `ez.train.config.RunConfig`, and `LEARNER`, a subclass of
`ez.train.learners.base.Learner`.
"""

import importlib
from typing import Any

_PACKAGES = {
    "actor_critic": "model_free",
    "alphazero": "search",
    "best_response": "population",
    "distill": "model_free",
    "double_oracle": "population",
    "dqn": "model_free",
    "efficientzero": "search",
    "muzero": "search",
    "sac": "model_free",
}


def learner_module(name: Any) -> Any:
    if not isinstance(name, str) or name not in _PACKAGES:
        raise ValueError(f"unknown learner {name!r}; choose from {', '.join(_PACKAGES)}")
    return importlib.import_module(f"{__name__}.{_PACKAGES[name]}.{name}")
