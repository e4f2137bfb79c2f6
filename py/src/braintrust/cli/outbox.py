"""`braintrust outbox`: show, send or clear the rows that wait on disk."""

import argparse
import json
import os
from typing import TYPE_CHECKING

from . import CommandError
from .common import add_login_arguments

if TYPE_CHECKING:
    from braintrust._delivery.inventory import Entry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(action=name, ids=[])
        return added

    listing = action("list", "show what waits and what was rejected, for every API key")
    listing.add_argument("--jsonl", action="store_true", help="print one JSON object for each entry")
    send = action("send", "send what ended processes left under this API key")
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

    if outbox.root_folder() is None:
        raise CommandError("The outbox is off, because BRAINTRUST_OUTBOX_DIR is 'off'.")
    everything: list[Entry] = []
    for scope in inventory.scopes():
        with inventory.entries(scope) as entries:
            everything += entries
    if unknown := set(args.ids) - {entry.id for entry in everything}:
        raise CommandError(f"The outbox has no entry {', '.join(sorted(unknown))}. See `braintrust outbox list`.")
    return {"list": _list, "send": _send, "clear": _clear}[args.action](args, everything)


def _list(args: argparse.Namespace, entries: "list[Entry]") -> int:
    from braintrust._delivery import inventory

    if not entries and not args.jsonl:
        print("The outbox is empty.")
    scope = None
    for entry in entries:
        server = inventory.about(entry.scope).get("app_url")
        if args.jsonl:
            facts = {name: getattr(entry, name) for name in ("id", "state", "rows", "bytes", "reason", "paths")}
            print(json.dumps({**facts, "destination": entry.label, "app_url": server}))
            continue
        if entry.scope != scope:
            scope = entry.scope
            print(f"{server}, in {scope}")
        print(f"  {entry.id}  {entry.state:<8} {entry.rows:>8} rows {entry.bytes / 1e6:>8.1f} MB  {entry.label}")
        if entry.reason:
            print(f"            {entry.reason}")
    return 0


def _send(args: argparse.Namespace, entries: "list[Entry]") -> int:
    from braintrust._delivery import inventory
    from braintrust._delivery.writer import flush_all
    from braintrust._session.account import Credential
    from braintrust._session.state import account_for
    from braintrust.api.auth import NO_KEY, find_api_key

    if args.into and len(args.ids) != 1:
        raise CommandError("--into needs exactly one ID, from `braintrust outbox list`.")
    api_key = find_api_key(args.api_key)
    if api_key is None:
        raise CommandError(NO_KEY)
    writers = []
    foreign = 0
    for scope in dict.fromkeys(entry.scope for entry in entries):
        # The folder's name is a hash over the key and these settings, so the key goes only where it went before.
        about = inventory.about(scope)
        credential = Credential(api_key, about.get("app_url", ""), about.get("org_name"), about.get("api_url"))
        is_ours = credential.scope == os.path.basename(scope)
        is_wanted = args.org_name in (None, credential.org_name) and (
            args.app_url is None or args.app_url.rstrip("/") == credential.app_url
        )
        with inventory.entries(scope) as current:
            for entry in current:
                is_chosen = entry.state == "rejected" and (args.rejected or entry.id in args.ids)
                if is_chosen and is_ours and is_wanted:
                    inventory.release(entry, entry.id in args.ids, args.into)
                elif not is_ours and is_wanted and (is_chosen or entry.state == "waiting"):
                    foreign += entry.rows
        if is_ours and is_wanted:
            writers.append(account_for(credential).writer)
    result = flush_all(writers, None)
    for writer in writers:
        writer.close()
    print(
        f"{result.delivered} delivered, {result.pending} pending, {result.rejected} rejected, {result.dropped} dropped."
    )
    if not result.ok:
        raise CommandError(f"Not all rows arrived: {result.error}")
    if foreign:
        raise CommandError(f"{foreign} more rows were logged with another API key. Send them with that key.")
    return 0


def _clear(args: argparse.Namespace, entries: "list[Entry]") -> int:
    from braintrust._delivery import inventory

    if not (args.ids or args.rejected or args.all):
        raise CommandError("Say what to delete: IDs from `braintrust outbox list`, --rejected or --all.")
    deleted = kept = 0
    for scope in dict.fromkeys(entry.scope for entry in entries):
        with inventory.entries(scope) as current:
            for entry in current:
                if not (args.all or entry.id in args.ids or (args.rejected and entry.state == "rejected")):
                    continue
                if entry.state == "sending":
                    kept += entry.rows
                else:
                    inventory.delete(entry)
                    deleted += entry.rows
    print(f"Deleted {deleted} rows." + (f" Left {kept} that a running process is sending." if kept else ""))
    return 0
