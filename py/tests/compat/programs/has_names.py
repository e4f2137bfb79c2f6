"""Which of the arguments are attributes or modules of the package. No module is run to find out."""

import pkgutil
import sys
from pathlib import Path

from observing import see

import braintrust


def exists(path):
    *packages, name = path.split(".")
    modules = pkgutil.iter_modules([str(Path(braintrust.__path__[0], *packages))])
    return hasattr(braintrust, path) or name in {module.name for module in modules}


see("found", [path for path in sys.argv[2:] if exists(path)])
