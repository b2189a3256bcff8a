import ast
from pathlib import Path

import pytest

import dist_textgraph
from dist_textgraph.errors import InputError
from dist_textgraph.models.registry import MODELS, get_model_spec

PACKAGE_ROOT = Path(dist_textgraph.__file__).parent


def test_unknown_model_error_lists_models():
    with pytest.raises(InputError, match=r"model\.name=svm: must be one of auto, textgcn"):
        get_model_spec("svm")


def test_no_code_outside_models_compares_a_model_name():
    comparisons = [
        f"{path.name}: {ast.unparse(node)}"
        for path in PACKAGE_ROOT.rglob("*.py")
        if not path.is_relative_to(PACKAGE_ROOT / "models")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare)
        and "model" in ast.unparse(node)
        and any(getattr(child, "value", None) in list(MODELS) for child in ast.walk(node))
    ]
    assert comparisons == []
