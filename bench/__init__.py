"""Times tilecast beside its peers and the floor. `python -m bench --help` lists the commands."""
