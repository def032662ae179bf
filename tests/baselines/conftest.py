import pytest
from small_problems import trained

from ez.cli import main


@pytest.fixture(scope="session")
def corridor_run(tmp_path_factory):
    """A DQN run that has solved the corridor."""
    folder = tmp_path_factory.mktemp("corridor")
    keys = {"td_steps": 1, "target_period": 10, "epsilon": {"end": 1}, "hidden_size": 32}
    trained(folder, "dqn", "Corridor-v0", steps=1600, eval_every=400, **keys)
    return folder


@pytest.fixture
def refusal(capsys, tmp_path, monkeypatch):
    """Runs a command that must fail, with one line and no run left behind. Returns the line."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 2
        assert not list(tmp_path.glob("runs/*"))
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
