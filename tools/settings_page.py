"""Print docs/settings.md from the definitions of the settings."""

import json
from collections.abc import Iterator

from dist_textgraph.config.settings import Settings
from dist_textgraph.models.registry import MODELS

INTRODUCTION = """# Settings

<!-- Generated: python -m tools.settings_page > docs/settings.md -->

Give a setting as `--set graph.window=10`, or in a YAML file passed to `--config`:

```yaml
graph:
  window: 10
```

Flags such as `--epochs` win over `--set`, which wins over the file. `null` restores a default that
is blank below. Every setting is checked before work starts.
"""


def _format_default(value: object) -> str:
    if value is None or isinstance(value, tuple):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _render_sections() -> Iterator[str]:
    for name, section in Settings():
        yield from (f"## {name}", "", "| Key | Default | Meaning |", "|---|---|---|")
        for key, field in type(section).model_fields.items():
            description = " ".join(field.description.split())
            yield f"| `{key}` | {_format_default(field.default)} | {description} |"
        yield ""


def _render_model_defaults() -> Iterator[str]:
    yield from ("## Defaults that a model changes", "", "| Model | Defaults |", "|---|---|")
    for name, spec in MODELS.items():
        defaults_by_title = {f"`{name}`": spec.defaults} | {
            f"`{name}` with `{key}`": defaults
            for key, defaults in spec.conditional_defaults.items()
        }
        for title, defaults in defaults_by_title.items():
            if assignments := [f"`{key}={json.dumps(value)}`" for key, value in defaults.items()]:
                yield f"| {title} | {', '.join(assignments)} |"


def render_settings_page() -> str:
    return "\n".join([INTRODUCTION, *_render_sections(), *_render_model_defaults()])


if __name__ == "__main__":
    print(render_settings_page())
