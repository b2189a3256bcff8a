import numpy as np
from sklearn.naive_bayes import ComplementNB

from dist_textgraph.models.blend.members.linear import LinearMember
from dist_textgraph.models.blend.members.self_trained import SMOOTHING, SelfTrainedMember
from tests.support.corpora import (
    build_test_graph,
    create_test_context,
    generate_unnamed_tickets,
    write_parquet,
)


def test_member_matches_scikit_learn_complement_nb_if_all_rows_are_labeled(tmp_path):
    rows = [row | {"split": "train"} for row in generate_unnamed_tickets(200) if row["label"]]
    data = write_parquet(tmp_path / "data.parquet", rows)
    graph = build_test_graph(data, tmp_path / "graph", {"model.name": "auto"})
    teacher = LinearMember(context := create_test_context(graph))
    teacher.compute_final_margins()
    member = SelfTrainedMember(context, teacher)
    actual, features = member.compute_final_margins().log_softmax(dim=1), member.vectors[:, :-1]
    oracle = ComplementNB(alpha=SMOOTHING).fit(features, [row["label"] for row in rows])
    np.testing.assert_allclose(actual, oracle.predict_log_proba(features), atol=1e-4)
