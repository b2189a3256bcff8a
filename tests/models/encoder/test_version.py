from dist_textgraph.storage.path import StoragePath
from tests.support.corpora import read_predictions, train_test_model
from tests.support.encoders import get_degraph_overrides


def test_encoder_at_a_url_trains_like_a_local_one(deberta, tickets, tmp_path):
    remote_directory = StoragePath.from_url("memory://encoders/tiny")
    for file in deberta.iterdir():
        (remote_directory / file.name).write_bytes(file.read_bytes())
    for name, source in [("local", deberta), ("remote", remote_directory)]:
        overrides = get_degraph_overrides(source) | {"train.epochs": 1}
        train_test_model(tickets, tmp_path / name, overrides)
    assert read_predictions(tmp_path / "local") == read_predictions(tmp_path / "remote")
