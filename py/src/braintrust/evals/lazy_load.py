"""The two names through which Braintrust's runner loads a pushed bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from . import registry

#: `functions` has the code functions of the loaded bundle. The service knows each by its index.
global_ = SimpleNamespace(functions=[])


@contextmanager
def set_lazy_load(lazy_load: bool) -> Iterator[None]:
    """Imports in the block only declare: no eval runs, and nothing is published."""
    if not lazy_load:
        yield
        return
    # Not at the top, where `from braintrust import Eval` would pay for them.
    from braintrust.functions.definitions import CodeFunction
    from braintrust.functions.projects import collecting

    with registry.collecting(), collecting() as definitions:
        yield
    global_.functions += [each for each in definitions if isinstance(each, CodeFunction)]
