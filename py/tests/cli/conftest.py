import sys

import pytest

from braintrust.cli import main
from eval_command import Outcome, write


@pytest.fixture
def command(braintrust_local, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*arguments, body=None):
        if body is not None:
            write(body)
        try:
            status = main(["eval", *arguments])
        except SystemExit as error:
            status = error.code
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        sys.path_importer_cache.clear()
        return Outcome(status, *capsys.readouterr())

    return run
