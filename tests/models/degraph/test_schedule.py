import pytest

from dist_textgraph.config.model import EncoderSettings
from dist_textgraph.models.degraph.schedule import get_default_batch_size, get_encoder_learning_rate


@pytest.mark.parametrize(
    ("device", "world_size", "train_row_count", "expected"),
    [
        ("cpu", 8, 10**6, 32),
        ("cuda:0", 1, 10**6, 32),
        ("cuda:0", 8, 10**6, 256),
        ("cuda:0", 8, 6400, 128),
        ("cuda:0", 8, 10, 32),
    ],
)
def test_default_batch_size_grows_with_gpus(device, world_size, train_row_count, expected):
    assert get_default_batch_size(device, world_size, train_row_count) == expected


@pytest.mark.parametrize(
    ("configured_rate", "width", "batch_growth", "expected"),
    [(None, 768, 1, 1e-5), (None, 768, 4, 2e-5), (None, 128, 4, 5e-4), (3e-5, 768, 4, 3e-5)],
)
def test_only_the_default_learning_rate_follows_the_batch_size(
    configured_rate, width, batch_growth, expected
):
    settings = EncoderSettings(learning_rate=configured_rate)
    assert get_encoder_learning_rate(settings, width, False, batch_growth) == expected
