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


def test_ctrl_c_leaves_at_once_without_shutting_down_around_busy_threads():
    script = """
import threading
from eddycast.cli import main
from eddycast.cli.commands import info

def interrupted():
    threading.Thread(target=threading.Event().wait).start()
    raise KeyboardInterrupt

info.info = interrupted
main.main()
"""
    command = [sys.executable, "-c", script, "interrupted"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (ended.returncode, ended.stderr.split(";")[0]) == (130, "interrupted")


def test_running_out_of_memory_gets_one_line(cli, monkeypatch):
    monkeypatch.setattr("eddycast.api.info.info", lambda file: bytearray(2**62))
    assert "out of memory" in cli("info run.nc").refusal
