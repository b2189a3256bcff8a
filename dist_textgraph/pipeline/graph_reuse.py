"""`train --graph`: reconcile the user's settings with those that a stored graph was built with."""

import logging
from typing import Any

from dist_textgraph.config.settings import Overrides, Settings, flatten_sections
from dist_textgraph.errors import InputError
from dist_textgraph.graph.build.sentence_tasks import read_user_dictionary
from dist_textgraph.graph.stored_graph import StoredGraph
from dist_textgraph.models.registry import get_model_spec
from dist_textgraph.pipeline.settings_resolution import resolve_settings, validate_overrides
from dist_textgraph.storage.path import StoragePath

log = logging.getLogger(__name__)


def resolve_settings_and_graph(overrides: Overrides) -> tuple[Settings, StoredGraph | None]:
    """Resolve the settings. With `graph.path`, open that graph and inherit its build settings."""
    if not (graph_url := validate_overrides(overrides).graph.path):
        return resolve_settings(overrides), None
    graph = StoredGraph.open(StoragePath.from_url(graph_url))
    if missing_names := graph.list_missing_files():
        raise InputError(
            f"{graph.paths.directory / missing_names[0]} is missing: build the graph again"
        )
    overrides = {"model.name": graph.manifest.model, **overrides}
    requested = resolve_settings(overrides)
    build_settings = _read_build_settings(graph, requested)
    adaptive_keys = _get_adaptive_keys(requested)
    overrides = {key: value for key, value in overrides.items() if key not in adaptive_keys}
    required_keys = {*overrides, *_get_model_defining_keys(graph, requested)} - adaptive_keys
    _check_build_settings(graph, build_settings, requested, required_keys)
    return resolve_settings(overrides, inherited=build_settings), graph


def _read_build_settings(graph: StoredGraph, requested: Settings) -> dict[str, Any]:
    """Check that the graph has the model's inputs, and return the settings that produced them."""
    model_name, manifest = requested.model.name, graph.manifest
    inputs, build_settings = get_model_spec(model_name).inputs, flatten_sections(manifest.settings)
    if requested.encoder.name and not manifest.has_text:
        flag = f"--model {model_name}" if inputs.encoder == "required" else "--encoder"
        raise InputError(f"{graph.directory} lacks the raw text: build it with {flag}")
    if not inputs.syntax:
        return build_settings
    syntax, dictionary_path = manifest.syntax, requested.syntax.dictionary_path
    if not syntax:
        raise InputError(f"{graph.directory} is not parsed: build it with --model {model_name}")
    if dictionary_path and read_user_dictionary(dictionary_path) != syntax.dictionary:
        raise InputError(
            f"{graph.directory} was built with another dictionary than {dictionary_path}"
        )
    return build_settings | {
        "syntax.parser": syntax.parser,
        "syntax.max_characters": syntax.max_characters,
    }


def _get_adaptive_keys(requested: Settings) -> set[str]:
    """Return the settings whose requested value accepts whatever the graph was built with."""
    spec, values = get_model_spec(requested.model.name), requested.to_flat_dict()
    adaptive_values = {
        "text.stop_words": "auto",
        **(spec.defaults if spec.accepts_any_graph else {}),
    }
    return {key for key, value in adaptive_values.items() if values[key] == value}


def _get_model_defining_keys(graph: StoredGraph, requested: Settings) -> set[str]:
    """Return the defaults that distinguish a graph model from the one the graph was built for."""
    spec = get_model_spec(requested.model.name)
    is_same_model = requested.model.name == graph.manifest.model
    if is_same_model or spec.accepts_any_graph or not spec.inputs.corpus_graph:
        return set()
    default_keys = spec.default_keys | get_model_spec(graph.manifest.model).default_keys
    return default_keys - {"text.max_phrases"}  # phrases are not nodes of the graph


def _check_build_settings(
    graph: StoredGraph, build_settings: Overrides, requested: Settings, required_keys: set[str]
) -> None:
    """Raise `InputError` if one of `required_keys` differs, and log any other difference."""
    requested_values, model_name = requested.to_flat_dict(), requested.model.name
    for key, value in build_settings.items():
        if requested_values[key] == value:
            continue
        if key in required_keys:
            message = f"{graph.directory} was built with {key}={value}, not {requested_values[key]}"
            if model_name != graph.manifest.model:
                message += (
                    f". It is for {graph.manifest.model}: build one with --model {model_name}"
                )
            raise InputError(message)
        log.info("The graph was built with %s=%s", key, value)
