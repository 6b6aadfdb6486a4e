"""What modules read of `os` to choose among their helpers. `getenv` is built in."""

import os
from collections import namedtuple

environ = namedtuple("Environment", "get")(os.getenv)
