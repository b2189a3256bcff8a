import pytest

from dist_textgraph.config.file import read_config
from dist_textgraph.errors import InputError
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from tests.support.limits import run_with_limits


def write_and_read_config(directory, text, encoding="utf-8"):
    (directory / "config.yaml").write_text(text, encoding)
    return read_config(str(directory / "config.yaml"))


def test_values_are_parsed_by_setting_type(tmp_path):
    text = (
        "data: {categories: [010, 1.10], city: no}\n"
        "train: {learning_rate: 1e-3, engine: null}\n"
        "model.baseline: no\n"
    )
    settings = resolve_settings(write_and_read_config(tmp_path, text))
    assert (settings.data.categories, settings.data.city) == (("010", "1.10"), "no")
    assert (settings.train.learning_rate, settings.train.engine) == (0.001, None)
    assert settings.model.baseline is False


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("data: {city: X}\ntrain:\ndata: {val_share: 0.2}", "utf-8", "`data:` is there 2 times"),
        ("data:\n  city:X", "utf-8", "`data:` should be a section"),
        ("data: {city: Café}", "cp1252", "must be saved as UTF-8"),
    ],
)
def test_malformed_config_raises_descriptive_error(tmp_path, text, encoding, message):
    with pytest.raises(InputError, match=message):
        write_and_read_config(tmp_path, text, encoding)


def test_aliases_and_merge_keys_are_expanded(tmp_path):
    config = write_and_read_config(
        tmp_path, "encoder: &rate {learning_rate: 1}\ntable: {<<: *rate}"
    )
    assert config == {"encoder.learning_rate": "1", "table.learning_rate": "1"}


@pytest.mark.parametrize("template", ["[{}]", "{{<<: [{}]}}"], ids=["lists", "merge-keys"])
def test_nested_aliases_are_rejected_within_limits(tmp_path, template):
    lines = ["data.a0: &a0 {key: value}"]
    for level in range(1, 12):
        aliases = ",".join([f"*a{level - 1}"] * 10)
        lines.append(f"data.a{level}: &a{level} {template.format(aliases)}")
    (tmp_path / "config.yaml").write_text("\n".join(lines))
    setup = "import pytest\nfrom dist_textgraph.config.file import read_config"
    program = (
        f"with pytest.raises(ValueError, match='aliases'): read_config('{tmp_path}/config.yaml')"
    )
    run_with_limits(setup, program, cpu_seconds=2, memory_mb=50)


def test_recursive_alias_is_rejected(tmp_path):
    with pytest.raises(InputError, match="aliases"):
        write_and_read_config(tmp_path, "data.categories: &loop [*loop]")
