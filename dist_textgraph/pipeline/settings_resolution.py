"""Combine the user's overrides with a model's defaults, and check that they fit the model."""

from collections.abc import Callable
from typing import Any

from dist_textgraph.config.overrides import parse_overrides
from dist_textgraph.config.settings import Overrides, Settings
from dist_textgraph.errors import InputError
from dist_textgraph.models.registry import MODELS, get_model_spec
from dist_textgraph.models.spec import InputSpec

SYNTAX_KEYS = ("syntax.parser", "syntax.dictionary_path", "table.vectors_path")


def validate_overrides(overrides: Overrides) -> Settings:
    """Check each override by itself, and return the settings without any model's defaults."""
    settings = parse_overrides(overrides)
    get_model_spec(settings.model.name)
    return settings


def resolve_settings(overrides: Overrides, inherited: Overrides | None = None) -> Settings:
    """Apply `overrides` over `inherited`, over the defaults of the model that `overrides` names."""
    requested = parse_overrides(overrides)
    spec, requested_values = get_model_spec(requested.model.name), requested.to_flat_dict()
    defaults = dict(spec.defaults)
    for condition_key, conditional_defaults in spec.conditional_defaults.items():
        if requested_values[condition_key]:
            defaults |= conditional_defaults
    settings = parse_overrides({**defaults, **(inherited or {}), **overrides})
    _check_model_requirements(settings)
    _check_combinations(settings)
    return settings


def merge_overrides(config: Overrides, flags: Overrides) -> dict[str, Any]:
    """Apply `flags` over `config`.

    A run's config.yaml lists its model's defaults. If `flags` name another model, the settings
    whose default depends on either model are dropped from `config`.
    """
    model_names = {
        parse_overrides({"model.name": name}).model.name
        for name in (config.get("model.name"), flags.get("model.name"))
        if name
    }
    specs = [get_model_spec(name) for name in model_names]
    dropped_keys = {key for spec in specs for key in spec.default_keys if len(specs) > 1}
    return {key: value for key, value in config.items() if key not in dropped_keys} | dict(flags)


def _check_model_requirements(settings: Settings) -> None:
    name, values = settings.model.name, settings.to_flat_dict()
    spec = get_model_spec(name)
    for key, required_value in spec.fixed_settings.items():
        if values[key] != required_value:
            raise InputError(f"{name} needs {key}={required_value}, not {values[key]}")
    if spec.inputs.encoder == "required" and not settings.encoder.name:
        raise InputError(f"{name} needs --encoder")
    if spec.inputs.encoder == "unused" and settings.encoder.name:
        models = _list_models(lambda inputs: inputs.encoder != "unused")
        raise InputError(f"--encoder is for --model {models}, and {name} does not use one")
    if spec.inputs.syntax and not settings.syntax.parser:
        raise InputError(f"{name} needs --parser ltp, spacy or none")
    for key in SYNTAX_KEYS:
        if values[key] and not spec.inputs.syntax:
            models = _list_models(lambda inputs: inputs.syntax)
            raise InputError(f"{key} is for --model {models}, and {name} does not use it")
    if spec.inputs.corpus_graph and not settings.text.max_words:
        raise InputError(f"text.max_words=0 leaves the graph no words, and {name} needs some")


def _check_combinations(settings: Settings) -> None:
    encoder, graph_weight = settings.encoder, settings.model.graph_weight
    is_bank_refreshed = encoder.name and not encoder.frozen and graph_weight
    if settings.refresh.mode == "overlapped" and not is_bank_refreshed:
        raise InputError("refresh.mode=overlapped needs an encoder that trains beside the graph")
    if settings.model.choose_graph_weight and not 0 < graph_weight < 1:
        raise InputError(
            "model.choose_graph_weight needs a model.graph_weight that trains both branches, "
            f"strictly between 0 and 1, not {graph_weight:g}"
        )


def _list_models(predicate: Callable[[InputSpec], bool]) -> str:
    return " or ".join(name for name, spec in MODELS.items() if predicate(spec.inputs))
