"""Which of a model's functions makes which kind of node."""

from typing import Any

from .records import Model, Step, Stochastic


class Wrapper:
    """A model around `fn` that must know whether a step ends a move."""

    fn: Any

    def _around(self, function: Model, ends_move: bool) -> Model:
        raise NotImplementedError


def functions_by_kind(model: Any) -> tuple[Model, ...]:
    """The function that makes states, and then the one that makes afterstates, if there is one."""
    if isinstance(model, Wrapper) and isinstance(model.fn, Stochastic):
        return model._around(model.fn.chance, True), model._around(model.fn.decision, False)
    if isinstance(model, Stochastic):
        decision = model.decision
        if isinstance(decision, Wrapper):
            decision = decision._around(decision.fn, False)
        return model.chance, decision
    if not callable(model):
        raise TypeError(f"model must be callable or an ez.Stochastic, not {type(model).__name__}")
    return (model,)


def require_step(step: Any) -> Step:
    if not isinstance(step, Step):
        raise TypeError(f"The model must return an ez.Step, not {type(step).__name__}")
    return step
