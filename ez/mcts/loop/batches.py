"""Cuts and pads model calls to the sizes that a search allows, and says when time is up."""

import math
from bisect import bisect_left
from time import perf_counter

import numpy as np

from ..core.seams import Requests
from ..core.settings import Settings
from ..core.validation import number


def fit_batch(requests: Requests, settings: Settings) -> Requests:
    """The first of the requests that one call may hold. Padding repeats them."""
    sizes = settings.batch_sizes
    if sizes is not None:
        size = sizes[min(bisect_left(sizes, requests.count), len(sizes) - 1)]
    else:
        size = min(requests.count, settings.max_batch or requests.count)
    if size == requests.count:
        return requests
    count = min(size, requests.count)
    rows = slice(count) if size == count else np.arange(size) % count
    return Requests(
        requests.kind,
        count,
        size,
        requests.first_slot,
        requests.parent[rows],
        requests.action[rows],
        None if requests.row is None else requests.row[rows],
        requests.actions,
    )


def deadline_after(time_limit: float | None) -> float | None:
    """On the clock of `perf_counter`."""
    if time_limit is None:
        return None
    return perf_counter() + number("time_limit", time_limit, 0, math.inf)
