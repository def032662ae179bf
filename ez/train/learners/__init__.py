"""One module per learner, named by the config's `learner` key.

A module defines `Config`, a subclass of `ez.train.config.RunConfig`, and `LEARNER`, a subclass of
`ez.train.learner.Learner`.
"""

import importlib
import pkgutil
from typing import Any


def learner_module(name: Any) -> Any:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in known:
        raise ValueError(f"unknown learner {name!r}; choose from {', '.join(known)}")
    return importlib.import_module(f"{__name__}.{name}")
