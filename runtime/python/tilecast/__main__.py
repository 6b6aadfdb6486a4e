"""`python -m tilecast` is the `tilecast` command."""

from tilecast.command import main

main()
