import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from dist_textgraph.text.vocabulary_index import VocabularyIndex


@given(*[st.lists(st.text("ab中", max_size=3), unique=True)] * 2)
def test_find_indices_matches_list_index(vocabulary, queries):
    indices = VocabularyIndex(pa.array(vocabulary, pa.string())).find_indices(
        pa.array(queries, pa.string())
    )
    assert indices.tolist() == [
        vocabulary.index(token) if token in vocabulary else -1 for token in queries
    ]
