import numpy as np
import pytest
from scipy import signal

import ez


def series(stream, steps):
    return np.stack([stream.sample() for _ in range(steps)])


def slope(draws):
    frequencies, power = signal.welch(draws.reshape(len(draws), -1), nperseg=256, axis=0)
    return np.polyfit(np.log(frequencies[3:60]), np.log(power.mean(1)[3:60]), 1)[0]


@pytest.mark.parametrize("beta", [0, 1, 2])
def test_variance_and_slope_hold_across_refills_and_resets(beta):
    stream = ez.ColoredNoise((8, 25, 10), beta=beta)
    across_refills = series(stream, 2300)
    stream.reset(range(8))
    for draws in (across_refills, series(stream, 600)):
        assert draws.dtype == np.float32
        assert np.mean(draws**2) == pytest.approx(1, abs=0.04)
        assert np.abs(np.mean(draws**2, axis=(1, 2, 3)) - 1).max() < 0.15
        assert slope(draws) == pytest.approx(-beta, abs=0.1)


@pytest.mark.parametrize("rows", [[1], np.array([False, True, False])])
def test_reset_restarts_only_its_rows(rows):
    stream, untouched = (ez.ColoredNoise((3, 2000), beta=2, seed=5) for _ in range(2))
    before = stream.sample()
    untouched.sample()
    stream.reset(rows)
    after = stream.sample()
    assert np.array_equal(after[[0, 2]], untouched.sample()[[0, 2]])
    assert np.corrcoef(before[0], after[0])[0, 1] > 0.9
    assert abs(np.corrcoef(before[1], after[1])[0, 1]) < 0.1


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="beta"):
        ez.ColoredNoise((2,), beta=np.nan)
    with pytest.raises(TypeError, match="shape"):
        ez.ColoredNoise(())
    with pytest.raises(ValueError, match="rows must be between 0 and 1"):
        ez.ColoredNoise(2).reset([2])
