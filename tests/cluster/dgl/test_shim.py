import subprocess
import sys

import pytest

from dist_textgraph.cluster.dgl import shim
from dist_textgraph.errors import InputError

pytestmark = pytest.mark.cluster


def test_import_prints_nothing_and_writes_nothing_to_home(tmp_path):
    code = "from dist_textgraph.cluster.dgl.shim import import_dgl; import_dgl()"
    process = subprocess.run(
        [sys.executable, "-c", code], env={"HOME": tmp_path}, capture_output=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")
    assert not list(tmp_path.iterdir())


def test_other_version_is_rejected_with_the_install_command(monkeypatch):
    monkeypatch.setattr(shim.metadata, "version", lambda _: "0.1.3")  # pip's choice on 3.13
    with pytest.raises(
        InputError, match=r'installed: 0.1.3.*pip install "dist-textgraph\[cluster\]"'
    ):
        shim.require_dgl()
