"""`braintrust outbox`: show, send or clear the rows that wait on disk."""

import argparse
import contextlib
import json
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import CommandError
from .common import add_login_arguments

if TYPE_CHECKING:
    from braintrust._delivery.inventory import Entry
    from braintrust._delivery.outbox import Outbox
    from braintrust._session.account import Account


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(action=name, ids=[])
        return added

    listing = action("list", "show what waits and what was rejected, for every API key")
    listing.add_argument("--jsonl", action="store_true", help="print one JSON object for each entry")
    send = action("send", "send what ended processes left for this key's organization")
    send.add_argument("ids", nargs="*", metavar="ID", help="rejected entries to send again too, from `outbox list`")
    send.add_argument("--rejected", action="store_true", help="send all rejected entries again too")
    send.add_argument(
        "--into",
        metavar="EXPERIMENT_ID",
        help="the experiment for an ID whose registration got no clear answer (default: create a new one)",
    )
    add_login_arguments(send)
    clear = action("clear", "delete rows for good, except those of running processes")
    clear.add_argument("ids", nargs="*", metavar="ID", help="entries to delete, from `outbox list`")
    clear.add_argument("--rejected", action="store_true", help="delete all rejected entries")
    clear.add_argument("--all", action="store_true", help="delete all entries, also those that could still be sent")


def run(args: argparse.Namespace) -> int:
    from braintrust._delivery import inventory, outbox

    root = outbox.root_folder()
    if root is None:
        raise CommandError("The outbox is off, because BRAINTRUST_OUTBOX_DIR is 'off'.")
    box = outbox.Outbox(root)
    with _exclusively(box):
        entries = inventory.entries(box)
        if unknown := set(args.ids) - {entry.id for entry in entries}:
            raise CommandError(f"The outbox has no entry {', '.join(sorted(unknown))}. See `braintrust outbox list`.")
        if args.action != "send":
            return {"list": _list, "clear": _clear}[args.action](args, box, entries)
    return _send(args, box, entries)


@contextlib.contextmanager
def _exclusively(box: "Outbox") -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for tries_left in reversed(range(500)):
            try:
                stack.enter_context(box.exclusively())
                break
            except BlockingIOError as error:
                if not tries_left:
                    raise CommandError(f"The outbox is busy: {error.strerror}.") from None
                time.sleep(0.01)
        yield


def _list(args: argparse.Namespace, box: "Outbox", entries: "list[Entry]") -> int:
    from braintrust._session.destinations import label

    if not entries and not args.jsonl:
        print("The outbox is empty.")
    scope = None
    for entry in entries:
        about, to = box.about(entry.scope), entry.destination
        name, project = to.get("fields", {}).get("name") or to.get("id"), to.get("project_name") or to.get("project_id")
        destination = label(to["kind"], name, project) if to else "damaged files"
        if args.jsonl:
            facts = {name: getattr(entry, name) for name in ("id", "state", "rows", "bytes", "reason", "paths")}
            print(json.dumps({**facts, "destination": destination, "app_url": about.get("app_url")}))
            continue
        if entry.scope != scope:
            scope = entry.scope
            print(f"{about.get('app_url')}, organization {about.get('org_name') or 'not known'}, in {box.root}")
        print(f"  {entry.id}  {entry.state:<8} {entry.rows:>8} rows {entry.bytes / 1e6:>8.1f} MB  {destination}")
        if entry.reason:
            print(f"            {entry.reason}")
    return 0


def _send(args: argparse.Namespace, box: "Outbox", entries: "list[Entry]") -> int:
    from braintrust._delivery import inventory
    from braintrust._delivery.writer import flush_all, wait
    from braintrust._session.registration_file import overrule

    unregistered = {entry.id for entry in entries if entry.id in args.ids and _is_unregistered_experiment(entry)}
    if args.into and len(args.ids) != 1:
        raise CommandError("--into needs exactly one ID, from `braintrust outbox list`.")
    if args.into and not unregistered:
        raise CommandError(f"--into is for an experiment whose registration is in doubt, and {args.ids[0]} is not one.")
    chosen = [
        e for e in entries if e.state == "waiting" or (e.state == "rejected" and (args.rejected or e.id in args.ids))
    ]
    named = {entry.scope for entry in chosen if entry.id in args.ids}
    accounts = {scope: _account_for(args, box, scope, scope in named) for scope in {e.scope for e in chosen}}
    with _exclusively(box):
        for entry in chosen:
            account = accounts[entry.scope]
            if account is not None and (entry.state == "rejected" or entry.id in args.ids):
                if entry.id in unregistered:
                    overrule(entry.destination["token"], args.into)
                inventory.make_waiting(box, entry, account.credential.scope)
    writers = [account.writer for account in dict.fromkeys(accounts.values()) if account is not None]
    result = wait(flush_all(writers, None, insists=True))
    for writer in writers:
        writer.close()
    print(
        f"{result.delivered} delivered, {result.pending} pending, {result.rejected} rejected, {result.dropped} dropped."
    )
    if not result.ok:
        raise CommandError(f"Not all rows arrived: {result.error}")
    if foreign := sum(entry.rows for entry in chosen if accounts[entry.scope] is None):
        raise CommandError(
            f"{foreign} more rows were logged with another API key, for another server or organization or for one "
            "that is not known. Send them with a key of theirs. If it is not known, name their ID as well."
        )
    return 0


def _is_unregistered_experiment(entry: "Entry") -> bool:
    return entry.destination.get("kind") == "experiment" and "id" not in entry.destination


def _account_for(args: argparse.Namespace, box: "Outbox", scope: str, is_named: bool) -> "Account | None":
    """The account that may send a scope's rows. The key goes only to its configured server, or one it was used with."""
    from braintrust._delivery.outbox import is_same_organization
    from braintrust._session.account import Credential
    from braintrust._session.state import account_for
    from braintrust.api._keys import NO_KEY, find_api_key

    api_key, about = find_api_key(args.api_key), box.about(scope)
    if api_key is None:
        raise CommandError(NO_KEY)
    ours = Credential.of(api_key, args.app_url, args.org_name)
    if (args.app_url and ours.app_url != about.get("app_url")) or args.org_name not in (None, about.get("org_name")):
        return None
    for org_name in (None, about.get("org_name")):
        # A scope is a hash over the key and these settings.
        before = Credential(api_key, about.get("app_url", ""), org_name, about.get("api_url"))
        if before.scope == scope:
            return account_for(before)
    if (ours.app_url, ours.api_url) != (about.get("app_url"), about.get("api_url")):
        return None
    account = account_for(ours)
    _ = account.org
    identity = account.identity()
    is_unknown = not (about.get("org_id") or about.get("org_name"))
    return account if identity and (is_same_organization(identity[1], about) or (is_named and is_unknown)) else None


def _clear(args: argparse.Namespace, box: "Outbox", entries: "list[Entry]") -> int:
    from braintrust._delivery import inventory

    if not (args.ids or args.rejected or args.all):
        raise CommandError("Say what to delete: IDs from `braintrust outbox list`, --rejected or --all.")
    deleted = kept = 0
    for entry in entries:
        if args.all or entry.id in args.ids or (args.rejected and entry.state == "rejected"):
            if entry.state == "sending":
                kept += entry.rows
            else:
                inventory.delete(entry)
                deleted += entry.rows
    print(f"Deleted {deleted} rows." + (f" Left {kept} that a running process is sending." if kept else ""))
    return 0
