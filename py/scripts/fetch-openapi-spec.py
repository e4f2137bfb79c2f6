"""Put the pinned, hash-verified OpenAPI document at openapi/spec.json."""

import argparse

from openapi_codegen.config import REPO, load_config, run_command
from openapi_codegen.spec import SPEC_PATH, fetch_spec


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    config = load_config(REPO)
    fetch_spec(REPO, config)
    print(f"Verified {SPEC_PATH} at {config.commit}")


if __name__ == "__main__":
    run_command(main)
