"""States that are not arrays."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar, overload

Item = TypeVar("Item")


class Objects(Sequence[Item]):
    """Python objects, one for each row, that stand where a tensor may in a state.

    The model gets an `Objects` of the parents' own objects, never copies, so it must not change
    them: a node's object serves all its children. A search holds each as long as its node.

        def model(games, actions):
            following = [game.child(action) for game, action in zip(games, actions.tolist())]
            return ez.Step(state=ez.Objects(following), ...)
    """

    __slots__ = ("_items",)

    def __init__(self, items: Iterable[Item]) -> None:
        if not isinstance(items, Iterable):
            raise TypeError(f"Objects needs one item for each row, not a {type(items).__name__}")
        self._items = list(items)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> "Objects[Item]": ...
    def __getitem__(self, index: int | slice) -> "Item | Objects[Item]":
        return Objects(self._items[index]) if isinstance(index, slice) else self._items[index]

    def __repr__(self) -> str:
        return f"Objects({self._items!r})"
