import json
from typing import NamedTuple

import jax
import pytest
from hypothesis import settings

from eddycast.cli.main import run

jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def summary(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The one line of a user's mistake."""
        assert self.code == 2
        (line,) = [
            each for each in self.err.splitlines() if not each.startswith(("resuming", "read "))
        ]
        return line


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command line in this process, in a fresh folder."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        capsys.readouterr()
        code = run(line.split())
        return Outcome(code, *capsys.readouterr())

    return call
