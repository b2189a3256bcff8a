from dist_textgraph.utils.unicode import replace_surrogates


def test_surrogates_are_joined_or_replaced():
    assert replace_surrogates("\ufeffa\ud83d\ude00\ude00b\ud83d") == "\ufeffa😀\ufffdb\ufffd"
