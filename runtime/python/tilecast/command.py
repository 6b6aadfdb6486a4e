"""The `tilecast` command that ships inside the package."""

import os
import sys
from pathlib import Path

from tilecast.errors import BuildError

HOME = Path(__file__).parent


def executable() -> Path:
    path = Path(os.environ.get("TILECAST_COMMAND") or HOME / "bin" / "tilecast")
    if not path.is_file():
        raise BuildError(f"there is no tilecast command at {path}: install the whole package, or set TILECAST_COMMAND")
    return path


def main() -> None:
    try:
        path = executable()
    except BuildError as error:
        sys.exit(f"error: {error}")
    # An operator's Python functions run in the environment that holds this package.
    os.environ.setdefault("TILECAST_PYTHON", sys.executable)
    os.execv(path, [str(path), *sys.argv[1:]])
