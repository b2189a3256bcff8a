"""Read overrides from a YAML file. Values stay strings, like flags, until a setting parses them."""

from collections import Counter
from itertools import chain
from typing import Any

import yaml

from dist_textgraph.errors import InputError
from dist_textgraph.storage.path import StoragePath

MAX_FILE_BYTES = 2**20
MAX_EXPANDED_SIZE = 2**21
"""The limit on a document with its aliases expanded: its characters, plus `NODE_SIZE` a node."""
NODE_SIZE = 32


class _StringLoader(yaml.SafeLoader):
    """The safe loader would read `no` as false and `010` as 8, and accept a repeated key."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first_character: [
            (tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))
        ]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _validate_expanded_size(node)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise ValueError(f"`{key}:` is there {count} times; keep one")
        return super().construct_mapping(node, deep)


def _validate_expanded_size(root: yaml.Node) -> None:
    """Raise `ValueError` if nested or recursive aliases expand beyond `MAX_EXPANDED_SIZE`."""
    unvisited_nodes, size = [root], 0
    while unvisited_nodes:
        node = unvisited_nodes.pop()
        if isinstance(node, yaml.ScalarNode):
            size += len(node.value)
        else:
            is_mapping = isinstance(node, yaml.MappingNode)
            children = list(chain.from_iterable(node.value)) if is_mapping else node.value
            unvisited_nodes += children
            size += NODE_SIZE * len(children)
        if size > MAX_EXPANDED_SIZE:
            raise ValueError(f"with its aliases expanded, it exceeds {MAX_EXPANDED_SIZE:,} bytes")


def _read_limited_bytes(file: StoragePath) -> bytes:
    with file.fs.open(file.path, "rb") as stream:
        content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"a config file may have at most {MAX_FILE_BYTES:,} bytes")
    return content


def read_config(path: str) -> dict[str, Any]:
    """Return the file's settings, keyed by `section.key`."""
    try:
        content = yaml.load(_read_limited_bytes(StoragePath.from_url(path)), _StringLoader)
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} must be saved as UTF-8: {error}") from error
    except Exception as error:  # YAML and each file system have their own error types
        raise InputError(f"{path}: {error}") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path}: expected sections such as `train:`, each holding its settings")
    overrides: dict[str, Any] = {}
    for name, section in (content or {}).items():
        if "." in str(name):
            overrides[name] = section
        elif isinstance(section, dict | None):
            overrides |= {f"{name}.{key}": value for key, value in (section or {}).items()}
        else:
            raise InputError(
                f"{path}: `{name}:` should be a section, with lines such as `key: value` under it"
            )
    return overrides
