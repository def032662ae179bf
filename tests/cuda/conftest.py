import pytest
import torch
from stand_in_device import StandInDevice


@pytest.fixture
def device():
    if torch.__version__ < "2.4":
        pytest.skip("the stand-in device needs torch 2.4")
    with StandInDevice() as stand_in:
        yield stand_in
