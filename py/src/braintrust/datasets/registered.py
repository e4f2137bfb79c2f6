"""What experiments and datasets share: they are objects on the server, registered on first use."""

import warnings
from typing import Any

from braintrust._session.destinations import Destination
from braintrust.tracing.container import ProjectInfo


class Registered:
    _destination: Destination

    @property
    def id(self) -> str:
        return str(self.data["id"])

    @property
    def name(self) -> str:
        return str(self.data["name"])

    @property
    def data(self) -> dict[str, Any]:
        """The server's object. Its fields can also be read as attributes."""
        return self._destination.data

    @property
    def project(self) -> ProjectInfo:
        return ProjectInfo(self._destination.project)

    def __getattr__(self, name: str) -> Any:
        # Libraries probe for private and special names, which must not cost a request.
        # A property that raises AttributeError ends up here too, and must not be tried again and again.
        if not (name.startswith("_") or hasattr(type(self), name)) and name in self.data:
            return self.data[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def close(self) -> str:
        """Deprecated: there is nothing to close. Returns the id."""
        warnings.warn("close() does nothing. Call flush() to wait for rows.", DeprecationWarning, stacklevel=2)
        return self.id

    def _flush_own_rows(self) -> None:
        """Before a read, so that it sees this object's writes."""
        self._destination.flush_for_reading()

    def _logged_value(self) -> str:
        return f"<{self._destination.kind}>"

    def __repr__(self) -> str:
        return f"<{self._destination}>"
