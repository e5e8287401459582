"""The `xmhash` command."""

from xmhash.cli.parser import main

__all__ = ["main"]
