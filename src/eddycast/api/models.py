"""Find the emulator that a user means."""

from pathlib import Path

from eddycast.data.atomic import PathLike, require_finished
from eddycast.data.fingerprint import fingerprint
from eddycast.emulators.files import read_emulator, shipped_models
from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError


def load_model(model: PathLike | Emulator) -> Emulator:
    """An emulator from its file or from the name of a shipped one. An emulator passes through."""
    if isinstance(model, Emulator):
        return model
    path, shipped = Path(model).expanduser(), shipped_models()
    if path.is_file():
        return read_emulator(path)
    if str(model) in shipped:
        return read_emulator(shipped[str(model)])
    require_finished(path)
    others = f", or use a shipped one: {', '.join(shipped)}" if shipped else ""
    raise EddycastError(f"there is no model {model}; check the name{others}")


def shipped_start(model: object) -> Path:
    """The spun-up states that come with a shipped model, given by name or as loaded."""
    for name, path in shipped_models().items():
        if isinstance(model, Emulator):
            if fingerprint(model) == fingerprint(read_emulator(path)):
                return path.with_suffix(".nc")
        elif str(model) == name and not Path(name).is_file():
            return path.with_suffix(".nc")
    raise EddycastError("only a shipped model brings its own states; give --start")
