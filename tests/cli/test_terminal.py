import json

from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.cli.terminal import escape_controls
from tests.support.corpora import write_parquet

CONTROLS = "\x1b\x07\x9b\u202e"


@given(st.text() | st.text(CONTROLS + "\\\x7fa"))
def test_escaped_json_keeps_its_value(text):
    assert json.loads(escape_controls(json.dumps(text, ensure_ascii=False))) == text


def test_no_command_prints_control_characters(cli, tmp_path):
    labels = [f"a{CONTROLS}[2Jx", "b"]
    rows = [
        {"id": f"{CONTROLS}{index}", "text": text, "label": labels[index % 2]}
        for index, text in enumerate(["good fine", "bad poor"] * 10)
    ]
    data, run = write_parquet(tmp_path / "data.parquet", rows), tmp_path / "run"
    outputs = [
        cli(*arguments)
        for arguments in [
            ("train", "--model=linear", "--data", data, "--out", run),
            ("explain", run, "--text", f"good{CONTROLS}"),
            ("explain", run, "--text", "good", "--json"),
            ("evaluate", run, "--data", data),
            ("predict", run, "--data", data, "--out", "-"),
            ("predict", run, "--data", tmp_path / f"{CONTROLS}.csv", "--out", "-"),
        ]
    ]
    assert [exit_status for exit_status, _, _ in outputs] == [0, 0, 0, 0, 0, 2]
    assert set(CONTROLS).isdisjoint("".join(stdout + stderr for _, stdout, stderr in outputs))
    assert json.loads(outputs[2][1])["predicted"] == labels[0]
