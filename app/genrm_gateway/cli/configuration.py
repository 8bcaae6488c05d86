"""Where settings come from: flags beat GENRM_* variables, which beat the YAML file."""

import argparse
import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_origin

import yaml
from pydantic import ValidationError

from genrm_gateway.cli.cautions import cautions
from genrm_gateway.errors import CannotStart
from genrm_gateway.judge.apis import check_template
from genrm_gateway.settings import Settings

_GYM_ONLY = frozenset(
    {"entrypoint", "domain", "name", "verified", "verified_url", "description", "value", "datasets"}
    | {"genrm_model_server", "max_terminal_cohorts", "debug_logging", "num_workers"}
)
_FLAGS = ("host", "port", "judge_urls", "redis_url", "workers")


def add_settings_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", help="the port to listen on (default: 8400)")
    parser.add_argument(
        "--judge-url", dest="judge_urls", action="extend", nargs="+", metavar="URL", help="a replica, ending in /v1"
    )
    parser.add_argument("--redis-url", metavar="URL", help="your Redis or Valkey (default: an embedded one)")
    parser.add_argument("--workers", metavar="N", help="processes that serve the port (default: 1)")


def settings_from(arguments: argparse.Namespace) -> tuple[Settings, list[str]]:
    return load_settings(arguments.config, {name: getattr(arguments, name) for name in _FLAGS})


def load_settings(
    config: Path | None, flags: Mapping[str, Any], environ: Mapping[str, str] = os.environ
) -> tuple[Settings, list[str]]:
    """The settings and any warnings. Raises CannotStart, with one line that names a wrong setting and its place."""
    warnings: list[str] = []
    near_misses: list[str] = []
    on_command_line = ((name, value, "on the command line") for name, value in flags.items())
    entries = (*_from_file(config, warnings), *_from_environment(environ, near_misses), *on_command_line)
    given = {name: (tidy, source) for name, value, source in entries if (tidy := _tidy(name, value)) is not None}
    try:
        settings = _validated(given)
    except CannotStart as error:  # a misspelled variable may be the cause
        raise CannotStart(" ".join([str(error), *near_misses])) from None
    return settings, [*warnings, *near_misses, *cautions(settings)]


def _validated(given: Mapping[str, tuple[Any, str]]) -> Settings:
    try:
        settings = Settings(**{name: value for name, (value, _) in given.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise CannotStart(f"{cause}.") from None
        name = str(problem["loc"][0])
        raise CannotStart(f"{name} ({given[name][1]}) is wrong: {cause}.") from None
    _check_template(settings)
    return settings


def _tidy(name: str, value: Any) -> Any:
    """An empty value counts as unset, and neither letter case in a choice nor the space around a value matters."""
    if not isinstance(value, str):
        return value
    if name in ("default_principle", "judge_template"):
        return value or None
    is_choice = get_origin(Settings.model_fields[name].annotation) is Literal
    return (value.lower() if is_choice else value).strip() or None


def _check_template(settings: Settings) -> None:
    if settings.judge_template is None:
        return
    if settings.judge_api != "chat":
        raise CannotStart("judge_template is used by judge_api: chat alone. Set that, or remove the template.")
    try:
        check_template(settings.judge_template)
    except ValueError as error:
        raise CannotStart(f"judge_template is wrong: {error}") from None


def _from_environment(environ: Mapping[str, str], warnings: list[str]) -> Iterator[tuple[str, Any, str]]:
    for variable, value in environ.items():
        if not variable.startswith("GENRM_"):
            continue
        name = variable.removeprefix("GENRM_").lower()
        if name not in Settings.model_fields:
            name = variable.lower()  # GENRM_PARSE_RETRIES, for a key that starts with genrm_ itself
        if name in Settings.model_fields:
            yield name, value, f"in {variable}"
        # Only a near miss draws a warning: launch scripts and Kubernetes set GENRM_* variables of their own.
        elif nearest := _nearest(name.removeprefix("genrm_"), cutoff=0.85):
            warnings.append(f"{variable} is not a setting, and is ignored. Did you mean GENRM_{nearest.upper()}?")


def _from_file(path: Path | None, warnings: list[str]) -> Iterator[tuple[str, Any, str]]:
    if path is None:
        return
    lines: dict[str, int] = {}
    for name, value, line in _read_yaml(path):
        source = f"in {path}, line {line}"
        if name in lines:
            raise CannotStart(f"{name} is set twice in {path}, on lines {lines[name]} and {line}. Remove one.")
        lines[name] = line
        if name in Settings.model_fields:
            yield name, value, source
        elif name in _GYM_ONLY:
            warnings.append(f"{name} ({source}) means something only to Gym, and is ignored.")
        else:
            shown = name.partition(":")[0].partition("=")[0]  # what follows may be a secret
            nearest = _nearest(shown, cutoff=0.5)
            advice = f"Did you mean {nearest}?" if nearest else "docs/settings.md lists them all."
            raise CannotStart(f"{shown!r} ({source}) is not a setting. {advice}")


def _read_yaml(path: Path) -> list[tuple[str, Any, int]]:
    try:
        loader = yaml.SafeLoader(path.read_bytes())
        root = loader.get_single_node()
        return [] if root is None else list(_entries(loader, root, path))
    except OSError as error:
        raise CannotStart(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:  # its full text quotes the line, which may hold a secret
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise CannotStart(f"{path} is not valid YAML: {error.problem}, on line {line}.") from None
    except yaml.reader.ReaderError as error:
        raise CannotStart(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None


def _entries(loader: yaml.SafeLoader, block: yaml.Node, path: Path) -> Iterator[tuple[str, Any, int]]:
    if not isinstance(block, yaml.MappingNode):
        raise CannotStart(f"{path} must hold `key: value` lines, with a space after each colon.")
    loader.flatten_mapping(block)
    for key, node in block.value:
        name = str(key.value).lower()
        if name in ("genrm_compare_resources_server", "resources_servers", "genrm_compare"):
            yield from _entries(loader, node, path)  # Gym's block, pasted with its headings
        elif isinstance(node, yaml.ScalarNode) and not node.tag.endswith(":null"):
            yield name, node.value, key.start_mark.line + 1  # as typed: YAML would read the key 0123 as 83
        else:
            yield name, loader.construct_object(node, deep=True), key.start_mark.line + 1


def _nearest(name: str, cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=cutoff)), None)
