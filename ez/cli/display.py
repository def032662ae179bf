"""Printing results."""

import json
from collections.abc import Mapping
from typing import Any


def print_results(results: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(results))
        return
    width = max(map(len, results))
    for name, value in results.items():
        print(f"{name:{width}}  {round(value, 3) if isinstance(value, float) else value}")
