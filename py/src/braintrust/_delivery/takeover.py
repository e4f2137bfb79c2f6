"""Takes over the rows that ended processes left."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from braintrust._runtime.files import entries, make_private_folder

from . import format1, outbox
from .journal import Journal
from .protocols import Account
from .results import Warnings
from .storage import Storage


class Takeover:
    def __init__(self, account: Account, storage: Storage, journal: Journal, warnings: Warnings) -> None:
        #: Rows wait under another key, and only a login can tell whether it is of our organization.
        self.needs_login = False
        #: The key that each attachment arrived under, where its own could not be used.
        self.new_keys: dict[str, str] = {}
        self._account = account
        self._storage = storage
        self._journal = journal
        self._warnings = warnings
        self._has_unread = False

    def run(self) -> None:
        """Raises OSError if there are rows to take that cannot be taken now."""
        box, identity = self._storage.outbox, self._account.identity()
        if box is None or identity is None:
            return
        try:
            folders = list(self._ours(box, *identity))
        except OSError:
            return  # This user may not look there, and so can have left nothing.
        if folders := list(filter(outbox.is_abandoned, folders)):
            # One process takes them all, because two that shared them could send a row's writes out of order.
            with box.exclusively(), self._storage.lock:
                self._has_unread = True
                if os.path.basename(folders[0]).startswith(identity[0]):
                    self._storage.claim_folder(folders[0])
                # Listed again, because another process may have taken some and ended meanwhile.
                outbox.move_files(list(self._ours(box, *identity)), self._storage.make_folder())
        if self._has_unread:
            self._read_new_files(box.rejected_folder(identity[0]))
            self._has_unread = False

    def _ours(self, box: outbox.Outbox, scope: str, about: dict[str, object]) -> Iterator[str]:
        self.needs_login = False
        for other, folder in box.foreign_folders():
            if other == scope or (is_same := outbox.is_same_organization(about, theirs := box.about(other))):
                yield folder
            elif is_same is None and outbox.is_same_organization({**box.about(scope), **about}, theirs) is not False:
                self.needs_login = self.needs_login or outbox.is_abandoned(folder)

    def _read_new_files(self, rejected: str) -> None:
        storage = self._storage
        with storage.lock:
            paths = entries(storage.make_folder())
            known = {segment.name for segment in (*self._journal.segments.values(), *storage.new)}
        for path in paths:
            name = os.path.basename(path)
            if name.endswith(outbox.NEW_KEY):
                with open(path, encoding="utf-8") as file:
                    key, _, self.new_keys[key] = file.read().partition(" ")
            elif name.endswith((outbox.SEGMENT, format1.BATCH)) and name not in known:
                try:
                    # A kill may have come between converting a file and removing it.
                    if name.endswith(format1.BATCH):
                        known.add(name.removesuffix(format1.BATCH) + outbox.SEGMENT)
                    with contextlib.suppress(FileNotFoundError):
                        self._journal.inherit(path)
                except ValueError as error:
                    make_private_folder(rejected)
                    shutil.move(path, rejected)
                    self._warnings.warn("damaged", "Braintrust set a damaged outbox file aside (%s): %s", error, name)
