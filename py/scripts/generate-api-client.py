"""Generate the REST client from the pinned OpenAPI document, or check that the committed one is current."""

import argparse

from openapi_codegen.config import REPO, CodegenError, check_tools, load_config, run_command
from openapi_codegen.generate import generate
from openapi_codegen.output import drift, write_files
from openapi_codegen.spec import load_spec


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if the output would change")
    check = parser.parse_args().check

    config = load_config(REPO)
    check_tools(REPO, config)
    generated = generate(load_spec(REPO, config), config)
    if not check:
        write_files(REPO, generated.files)
    elif difference := drift(REPO, generated.files):
        raise CodegenError(f"the generated client has drifted; run `make generate-api-client`\n{difference}")
    print(f"{'Up to date' if check else 'Generated'}: {generated.summary}")


if __name__ == "__main__":
    run_command(main)
