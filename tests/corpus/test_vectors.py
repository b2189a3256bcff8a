import numpy as np
import pytest

from dist_textgraph.corpus.vectors import read_vectors
from dist_textgraph.errors import InputError
from tests.support.input_files import write_file


def read_all_vectors(path):
    batches = read_vectors(str(path), lambda tokens: np.ones(len(tokens), bool))
    return {
        token: vector
        for tokens, vectors in batches
        for token, vector in zip(tokens.to_pylist(), vectors.tolist(), strict=True)
    }


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff2 2\r\na 1 2 \r\n\r\nb 3 4",
        "a\t1\t2\t\nb\t3\t4\n",
        "a 1 2\nb  3  4\n",
        "a 1 2\n\ufeffb 3 4\n",
    ],
)
def test_header_bom_and_whitespace_variants_give_same_vectors(tmp_path, content):
    assert read_all_vectors(write_file(tmp_path / "v.txt", content)) == {"a": [1, 2], "b": [3, 4]}


@pytest.mark.parametrize("token", ["", "\u3000", "a\xa0b"])
def test_first_token_may_be_empty_or_contain_unicode_space(tmp_path, token):
    path = write_file(tmp_path / "v.txt", f"{token} 1 2\nc 3 4\n")
    assert read_all_vectors(path) == {token: [1, 2], "c": [3, 4]}


def test_comma_separated_vectors_are_rejected(tmp_path):
    with pytest.raises(InputError, match="line 1 is not a token and numbers, with spaces"):
        read_all_vectors(write_file(tmp_path / "v.csv", "a,1,2\n"))
