import pytest

from tests.support.parsers import save_tiny_ltp, save_tiny_spacy


@pytest.fixture(scope="session")
def parser_directories(tmp_path_factory):
    return {
        "ltp": save_tiny_ltp(tmp_path_factory.mktemp("ltp")),
        "spacy": save_tiny_spacy(tmp_path_factory.mktemp("spacy")),
    }
