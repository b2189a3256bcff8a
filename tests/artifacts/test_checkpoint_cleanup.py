import json

import pytest

from dist_textgraph.artifacts.checkpoint_cleanup import (
    OWNERSHIP_MARKER_NAME,
    remove_all_checkpoints,
)
from dist_textgraph.storage.path import StoragePath

MANIFEST = json.dumps({"files": [{"path": "checkpoint-3/layer.safetensors", "crc32": 0}]})
RUN_FILES = {
    "checkpoint-3/checkpoint.json": MANIFEST,
    "checkpoint-3/layer.safetensors": "",
    "checkpoint-4/layer.safetensors": "uncommitted, from release 0.1.0",
    f"checkpoint-9/{OWNERSHIP_MARKER_NAME}": "{}",
    "checkpoint-9/.layer.safetensors.0123abcd.partial": "",
    "checkpoint-9/notes.json": "",
    "version-1/encoder.json": '{"config.json": 0, "../../best.pt": 0}',
    "version-1/encoder/config.json": "",
    "version-1/bank-0-10.safetensors": "",
}
USER_FILES = [
    "best.pt",
    "checkpoint-1",
    "checkpoint-3/model.safetensors",
    "checkpoint-500/model.safetensors",
    "checkpoint-600/checkpoint.json",
    "version-1/encoder/notes.txt",
    "version-2/encoder/config.json",
]


@pytest.mark.parametrize("scheme", ["file", "memory"])
@pytest.mark.parametrize("user_files", [[], USER_FILES])
def test_cleanup_removes_exactly_the_files_of_the_run(tmp_path, scheme, user_files):
    root = StoragePath.from_url(f"{scheme}://{tmp_path}/checkpoints")
    for name, content in (RUN_FILES | dict.fromkeys(user_files, "{}")).items():
        (root / name).write_bytes(content.encode())
    remove_all_checkpoints(root)
    assert root.fs.find(root.path) == sorted((root / name).path for name in user_files)
    assert root.exists() == bool(user_files)
