"""`python -m xmhash` is the `xmhash` command."""

from xmhash.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
