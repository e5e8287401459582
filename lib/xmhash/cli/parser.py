"""The entry point: parse the arguments, run the command and report its errors.

Command modules import NumPy and the library only when a command runs, so that `xmhash --help` is instant.
"""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from xmhash import __version__
from xmhash.cli import compare, datasets, encoding, evaluate, index, reproduce, score, search, training
from xmhash.cli.output import print_message

COMMAND_GROUPS = datasets, evaluate, score, compare, training, encoding, index, search, reproduce


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_message(f"xmhash: warning: {message}")
            exit_status = args.run(args) or 0
        sys.stdout.flush()
        return exit_status
    except BrokenPipeError:  # As in `xmhash encode … | head`. Python would flush, and fail, again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print_message(f"xmhash: error: {str(error) or type(error).__name__}")
        return 1
    except KeyboardInterrupt:
        print_message("xmhash: error: interrupted")
        return 130


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. Parsing sets `run` to the function of the chosen command."""
    parser = argparse.ArgumentParser(
        prog="xmhash",
        description="Cross-modal hashing: train, score and search, or reproduce the SCAGH and VHC papers.",
        epilog="Tables go to stdout and progress to stderr. `xmhash COMMAND --help` lists the options.",
    )
    parser.add_argument("--version", action="version", version=f"xmhash {__version__}")
    parser.set_defaults(run=lambda _: parser.print_help())
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for group in COMMAND_GROUPS:
        group.add_commands(subparsers)
    return parser
