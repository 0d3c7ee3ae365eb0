import re
from pathlib import Path

import eddycast

LAYERS = (
    "dynamics data systems events verification training emulators assimilation "
    "report api studies cli"
)


def test_each_package_imports_only_those_before_it():
    root, order = Path(eddycast.__file__).parent, LAYERS.split()
    assert {path.parent.name for path in root.glob("*/__init__.py")} == set(order)
    upward = [
        f"{path.relative_to(root)} imports {later}"
        for position, package in enumerate(order)
        for path in (root / package).rglob("*.py")
        for later in re.findall(r"(?:from|import) eddycast\.(\w+)", path.read_text("utf-8"))
        if later in order[position + 1 :]
    ]
    assert not upward
