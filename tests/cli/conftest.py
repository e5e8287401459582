import csv
import io

import pytest

from xmhash.cli import main


@pytest.fixture
def run_command(capsys):
    def run_command(*argv, error=""):
        status = main([str(arg) for arg in argv])
        out, err = capsys.readouterr()
        assert status == bool(error), err
        if error:
            last_line = err.splitlines()[-1]
            assert not out and last_line.startswith("xmhash: error: ") and error in last_line
        return list(csv.DictReader(io.StringIO(out))) if "--csv" in argv else out

    return run_command
