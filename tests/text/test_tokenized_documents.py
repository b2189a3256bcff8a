import pyarrow as pa

from dist_textgraph.text.analyzers import split_words
from tests.support.tokens import decode_tokens, tokenize_texts


def test_restrict_to_vocabulary_remaps_ids_and_drops_unknown_tokens():
    tokens = tokenize_texts(["b a c b", "c", "a"], split_words).restrict_to_vocabulary(
        pa.array(["z", "a", "b"])
    )
    assert decode_tokens(tokens) == [["b", "a", "b"], [], ["a"]]
    assert tokens.to_count_matrix().toarray().tolist() == [[0, 1, 2], [0, 0, 0], [0, 1, 0]]
