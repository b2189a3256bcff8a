from dist_textgraph.pipeline.settings_resolution import resolve_settings


def test_saved_settings_omit_url_password():
    saved_yaml = resolve_settings({"data.path": "sftp://me:secret@host/data.csv"}).to_yaml()
    assert "sftp://me@host/data.csv" in saved_yaml
    assert "secret" not in saved_yaml
