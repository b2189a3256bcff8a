import subprocess
import sys

from tests.support.corpora import train_test_model

PROGRAM = """
import sys
from dist_textgraph.artifacts.saved_model import load_model
from dist_textgraph.storage.path import StoragePath
state = load_model(StoragePath.from_url(sys.argv[1]))
assert state.arrays["weight"].shape == (len(state.tables["terms"]) + 1, len(state.classes))
assert "torch" not in sys.modules
"""


def test_load_model_does_not_import_torch(tmp_path, tickets):
    train_test_model(tickets, tmp_path / "run", {"model.name": "linear"})
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path / "run" / "model"], check=True)
