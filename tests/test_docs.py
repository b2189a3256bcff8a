import re
from pathlib import Path

from dist_textgraph.config.overrides import SETTING_KEYS
from tools.settings_page import render_settings_page

ROOT = Path(__file__).parents[1]
SECTION_PATTERN = "|".join({key.split(".")[0] for key in SETTING_KEYS})
TENSOR_NAMES = ["table.weight", "graph.factor", "encoder.centre"]  # same syntax as setting keys
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def test_settings_page_is_current():
    assert (ROOT / "docs" / "settings.md").read_text() == f"{render_settings_page()}\n"


def test_documented_links_and_settings_exist():
    for file in PAGES:
        text = file.read_text()
        for link in re.findall(r"\]\(([\w/.-]+)[#)]", text):
            assert (file.parent / link).exists(), (file, link)
        for key in re.findall(
            rf"[` ]((?:{SECTION_PATTERN})\.[a-z_]+)[`=]",
            text,
        ):
            is_file_name = key.endswith((".csv", ".json", ".py", ".txt"))
            assert is_file_name or key in [*SETTING_KEYS, *TENSOR_NAMES], (file, key)
