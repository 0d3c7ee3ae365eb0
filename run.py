"""Run eddycast from a clone with nothing but Python: `python3 run.py demo`, `python3 run.py test`.

The first call installs the package into `.venv`. Any command but `test` goes to `eddycast`.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(target: str, receipt: Path) -> None:
    requirements = (ROOT / "pyproject.toml").read_bytes()
    if receipt.exists() and receipt.read_bytes() == requirements:
        return
    print(f"installing into {ENVIRONMENT}", file=sys.stderr)
    if not any(PYTHON.parent.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if code := subprocess.call([*pip, "--editable", target], cwd=ROOT, stdout=sys.stderr):
        sys.exit(code)
    receipt.write_bytes(requirements)


def main(arguments: list) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("eddycast needs Python 3.11 or later")
    if arguments[:1] == ["test"]:
        install(".[test]", ENVIRONMENT / "installed-for-tests")
        workers = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
        return subprocess.call([PYTHON, "-m", "pytest", *workers, *arguments[1:]], cwd=ROOT)
    install(".", ENVIRONMENT / "installed")
    return subprocess.call([PYTHON, "-m", "eddycast", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
