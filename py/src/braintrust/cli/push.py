"""`braintrust push`: publish what a file declares."""

import argparse
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import CommandError
from .common import add_login_arguments, use_login_arguments

if TYPE_CHECKING:
    from braintrust.evals.definition import Evaluator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The file is imported, and its evals are not run. If it has code functions or evals, they are uploaded with "
        "the modules of yours that they import and with their dependencies, which takes uv. "
        "The bundle is first loaded in a subprocess, as Braintrust will load it. No .env file is included."
    )
    parser.add_argument("file", metavar="FILE", help="a Python file that calls braintrust.projects.create() or Eval()")
    parser.add_argument(
        "--if-exists",
        choices=("error", "replace", "ignore"),
        default="error",
        help="what to do when a slug is taken, unless its declaration says (default: error)",
    )
    parser.add_argument("--requirements", metavar="FILE", type=Path, help="packages to install into the code bundle")
    add_login_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from braintrust._runtime.user_files import import_file
    from braintrust.evals import registry
    from braintrust.functions import bundle
    from braintrust.functions.definitions import CodeFunction, check_unique, project_ids_of
    from braintrust.functions.projects import Project, collecting
    from braintrust.functions.sandboxes import bundle_data
    from braintrust.functions.sources import find_sources
    from braintrust.functions.trial_load import check_loads

    if args.requirements and not args.requirements.is_file():
        raise CommandError(f"{args.requirements} is not a file.")
    account = use_login_arguments(args)
    path, loaded_before = Path(args.file).resolve(), set(sys.modules)
    with registry.collecting() as evaluators, collecting() as definitions:
        module = import_file(args.file)
    if not definitions and not evaluators:
        raise CommandError(f"{args.file} declares nothing to push. Use braintrust.projects.create() or Eval().")
    code = [each for each in definitions if isinstance(each, CodeFunction)]
    evals = [(each, _eval_fields(each, path.stem), _eval_location(each)) for each in evaluators]
    slugs = [(each.project.name, each.slug) for each in definitions]
    check_unique(slugs + [(each.project_id or each.project_name, fields["slug"]) for each, fields, _ in evals])

    publishing, project_ids = account.client.publishing, project_ids_of(account)
    entries = []
    if code or evals:
        sources = find_sources(module.__name__, path, sys.modules.keys() - loaded_before)
        print(f"Bundling {', '.join(sources.files)} with dependencies", file=sys.stderr)
        archive = bundle.build_bundle(
            sources, args.requirements, lambda trial: check_loads(trial, code, account.credential)
        )
        runtime = {"runtime": "python", "version": bundle.python_version()}
        reserved = publishing.allocate_bundle(account.org.id, runtime)
        publishing.upload_bundle(reserved, archive)
        for index, function in enumerate(code):
            location = {"type": "function", "index": index}
            data = bundle_data(runtime, location, bundle_id=reserved["bundleId"], preview=_source(function.handler))
            entries.append(function.entry(project_ids, args.if_exists, data))
        for evaluator, fields, location in evals:
            data = bundle_data(
                runtime, {**location, "entrypoints": [sources.entry_path]}, bundle_id=reserved["bundleId"]
            )
            project_id = evaluator.project_id or project_ids(Project(evaluator.project_name))
            entries.append({**fields, "project_id": project_id, "function_data": data, "if_exists": args.if_exists})
    # After the code, since prompts refer to tools.
    entries += [each.entry(project_ids, args.if_exists) for each in definitions if not isinstance(each, CodeFunction)]
    _report(entries, publishing.insert_functions(entries))
    return 0


def _eval_fields(evaluator: "Evaluator[Any, Any, Any]", group: str) -> dict[str, Any]:
    from braintrust.functions.definitions import slugify
    from braintrust.functions.sandboxes import GROUP_KEY

    name = evaluator.eval_name
    return {
        "name": f"Eval {name} sandbox",
        "slug": slugify(f"{group}-{name}-sandbox"),
        "description": f"Sandbox eval {name}",
        "function_type": "sandbox",
        "metadata": {GROUP_KEY: group},
    }


def _eval_location(evaluator: "Evaluator[Any, Any, Any]") -> dict[str, Any]:
    from braintrust.evals.scorers import scorer_name
    from braintrust.prompts.declared import describe_parameters

    definition: dict[str, Any] = {
        key: [{"name": scorer_name(each, index, kind)} for index, each in enumerate(graders or ())]
        for key, kind, graders in (
            ("scores", "scorer", evaluator.scores),
            ("classifiers", "classifier", evaluator.classifiers),
        )
    }
    if evaluator.parameters is not None:
        definition["parameters"] = describe_parameters(evaluator.parameters)
    return {
        "type": "sandbox",
        "sandbox_spec": {"provider": "lambda"},
        "eval_name": evaluator.eval_name,
        "evaluator_definition": definition,
    }


def _source(handler: Callable[..., Any]) -> str | None:
    """What the web app shows as the function's code."""
    import inspect
    import textwrap

    try:
        return textwrap.dedent(inspect.getsource(handler)).strip()
    except (OSError, TypeError):
        return None


def _report(entries: list[dict[str, Any]], result: Mapping[str, Any]) -> None:
    existed = {(each["project_id"], each["slug"]): each.get("found_existing") for each in result.get("functions") or ()}
    for entry in entries:
        found = existed.get((entry["project_id"], entry["slug"]))
        if found:
            outcome = "kept" if entry["if_exists"] == "ignore" else "replaced"
        else:
            outcome = "sent" if found is None else "created"  # None if the server's answer does not say.
        print(f"{outcome:<9}{entry.get('function_type', 'prompt'):<11}{entry['slug']}")
