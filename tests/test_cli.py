import subprocess
import sys

import eddycast


def test_help_loads_no_numerical_library():
    check = (
        "import sys; from eddycast.cli.main import run; assert run(['--help']) == 0;"
        "print('loaded:', *{'jax', 'numpy', 'xarray', 'matplotlib'} & set(sys.modules))"
    )
    lines = subprocess.check_output([sys.executable, "-c", check], text=True).splitlines()
    assert lines[-1] == "loaded:"
    commands = [line.split()[0] for line in lines[lines.index("Commands:") + 1 : -1]]
    assert {"demo", "simulate", "train", "forecast", "verify"} <= set(commands)
    assert all(callable(getattr(eddycast, command)) for command in commands)


def test_a_wrong_command_line_gets_one_line(cli):
    assert "No such command" in cli("simulat").refusal
    assert "--steps" in cli("simulate beta-plane --out run.nc").refusal
    assert "did you mean 'beta-plane'" in cli("simulate betaplane --steps 1 --out run.nc").refusal
