"""Whole searches against the recorded outputs of mctx and EfficientZero V2."""

import pytest
from toy_models import assert_golden, golden_cases, run_golden


@pytest.mark.parametrize(("name", "case"), golden_cases())
def test_search_reproduces_the_peer(name, case):
    assert_golden(run_golden(name, case), case["expected"])
