import ast
import re
from pathlib import Path

import dist_textgraph

PACKAGE_DIRECTORY = Path(dist_textgraph.__file__).parent
COMPAT_MODULE = PACKAGE_DIRECTORY / "cluster" / "ray_compat.py"
PRIVATE_NAME = re.compile(r"ray(\.\w+)*\._.*|.*__ray_.*")


def find_private_ray_names(path):
    """Private imports, attributes and patch targets, and keyword arguments such as `_temp_dir`."""
    source = path.read_text()
    if not re.search(r"\bray\b", source):
        return set()
    names = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom():
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
            case ast.alias(name=name) | ast.Constant(value=str(name)):
                names.add(name)
            case ast.Attribute():
                names.add(ast.unparse(node))
            case ast.keyword(arg=str(name)):
                names.add(f"ray.{name}")
    return set(filter(PRIVATE_NAME.fullmatch, names))


def test_only_ray_compat_uses_private_ray_apis():
    names_by_path = {path: find_private_ray_names(path) for path in PACKAGE_DIRECTORY.rglob("*.py")}
    assert names_by_path.pop(COMPAT_MODULE) >= {
        "ray._private.node.Node",
        "ray._private.worker.listen_error_messages",
        "actor.__ray_ready__",
    }
    assert {path: names for path, names in names_by_path.items() if names} == {}
