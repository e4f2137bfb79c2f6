"""What several commands share: the login flags."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from braintrust._session.account import Account


def add_login_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("login")
    group.add_argument("--api-key", metavar="KEY", help="default: BRAINTRUST_API_KEY, then .env.braintrust")
    group.add_argument("--org-name", metavar="NAME", help="default: BRAINTRUST_ORG_NAME, then the key's first")
    group.add_argument("--app-url", metavar="URL", help="default: BRAINTRUST_APP_URL, then the hosted service")


def use_login_arguments(args: argparse.Namespace) -> "Account":
    """Make the flags' account the default. Call it before importing user code. It makes no request."""
    from braintrust._session.state import get_state

    return get_state().account(api_key=args.api_key, app_url=args.app_url, org_name=args.org_name, make_default=True)
