"""The public names of each module in the arguments."""

import importlib
import sys

from observing import see

for name in sys.argv[2:]:
    module = importlib.import_module(f"braintrust.{name}")
    see(name, [each for each in dir(module) if not each.startswith("_")])
