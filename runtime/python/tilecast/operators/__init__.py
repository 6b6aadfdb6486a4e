"""Functions and classes that wrap the shipped operators, and that `tilecast` itself exports.

`tilecast.moe` and `tilecast.indexer` are wrappers too. They lie one folder up, since users import them by those names.
"""
