"""`Settings`: all sections of a job's configuration."""

from collections.abc import Mapping
from typing import Any, Self

import yaml

from dist_textgraph.config.data import DataSettings, to_path_tuple
from dist_textgraph.config.execution import ExecutionSettings
from dist_textgraph.config.graph import GraphSettings
from dist_textgraph.config.model import EncoderSettings, ModelSettings, TableSettings
from dist_textgraph.config.section import SettingsSection, to_absolute_path
from dist_textgraph.config.text import SyntaxSettings, TextSettings
from dist_textgraph.config.train import Engine, RefreshSettings, TrainSettings
from dist_textgraph.storage.url_root import remove_password

Overrides = Mapping[str, Any]
"""The settings that the user gave, keyed by `section.key`."""

# These say where files are and where work runs, so they do not affect a run's result.
_EXCLUDED_FROM_IDENTITY: dict[str, Any] = {
    "data": True,
    "execution": True,
    "graph": {"path"},
    "syntax": {"parser_model", "dictionary_path"},
    "table": {"vectors_path"},
    "refresh": {"actors", "device"},
}


class Settings(SettingsSection):
    data: DataSettings = DataSettings()
    text: TextSettings = TextSettings()
    syntax: SyntaxSettings = SyntaxSettings()
    graph: GraphSettings = GraphSettings()
    model: ModelSettings = ModelSettings()
    encoder: EncoderSettings = EncoderSettings()
    table: TableSettings = TableSettings()
    train: TrainSettings = TrainSettings()
    refresh: RefreshSettings = RefreshSettings()
    execution: ExecutionSettings = ExecutionSettings()

    @property
    def input_paths(self) -> list[str]:
        data = self.data
        values = [data.path, data.val_path, data.test_path, data.reviews_path]
        values += [self.graph.path, self.table.vectors_path]
        return [path for value in values for path in to_path_tuple(value) if path]

    def with_engine(self, engine: Engine | None) -> Self:
        return self.model_copy(update={"train": self.train.model_copy(update={"engine": engine})})

    def get_identity(self, fingerprint: str) -> dict[str, Any]:
        """Return the values that determine a run's result, as run.json stores them.

        `fingerprint` stands for the input files and the `data` settings that read them.
        """
        sections = self.model_dump(mode="json", exclude=_EXCLUDED_FROM_IDENTITY)
        sections["data"] = self.data.model_dump(include={"val_share", "test_share"})
        return flatten_sections(sections) | {"its graph or data": fingerprint}

    def to_flat_dict(self) -> dict[str, Any]:
        """Return every setting, keyed by `section.key`."""
        return flatten_sections(self.model_dump())

    def to_yaml(self) -> str:
        """Return a config file with absolute paths, and without the passwords in URLs."""
        sections = self.model_dump(mode="json")
        for section in sections.values():
            for key, value in section.items():
                if key.endswith("path") and value:
                    urls = [to_absolute_path(path) for path in to_path_tuple(value)]
                    urls = [remove_password(url) for url in urls]
                    section[key] = urls if len(urls) > 1 else urls[0]
        return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)


def flatten_sections(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Convert {section: {key: value}} to {"section.key": value}."""
    return {
        f"{section_name}.{key}": value
        for section_name, section in sections.items()
        for key, value in section.items()
    }
