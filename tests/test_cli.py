import subprocess
import sys

import pytest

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


def run_in_main(body, *words):
    """A whole process, whose command runs these lines."""
    script = f"""
import signal, sys, threading, time
from importlib.util import find_spec
from eddycast.cli import main
from eddycast.cli.commands import info

def own(system: str = "", scheduler: str = ""):
    {body}

signal.signal(signal.SIGINT, signal.default_int_handler)
info.info = own
main.main()
"""
    command = [sys.executable, "-c", script, "own", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("signal.raise_signal(signal.SIGINT)", 130),
        ("signal.raise_signal(signal.SIGTERM)", 143),
        # Python drops an exception that is raised in a finaliser.
        ("type('T', (), {'__del__': lambda _: signal.raise_signal(2)})(); time.sleep(60)", 130),
    ],
)
def test_a_signal_ends_a_command_at_once_whatever_its_threads_do(body, code):
    ended = run_in_main(f"threading.Thread(target=threading.Event().wait).start(); {body}")
    assert (ended.returncode, ended.stderr.split(";")[0]) == (code, "interrupted")


@pytest.mark.parametrize("words", ["", "--scheduler=here", "--system mine.py:step"])
def test_dask_is_hidden_unless_a_cluster_or_a_users_code_may_need_it(words):
    ended = run_in_main(
        "print(find_spec('dask') is not None or 'dask' in sys.modules)", *words.split()
    )
    assert ended.stdout.strip() == str(bool(words))


def test_running_out_of_memory_gets_one_line(cli, monkeypatch):
    monkeypatch.setattr("eddycast.api.info.info", lambda file: bytearray(2**62))
    assert "out of memory" in cli("info run.nc").refusal
