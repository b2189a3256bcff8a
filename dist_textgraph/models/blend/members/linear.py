"""The `linear` member: the SVM of `--model linear`."""

from dist_textgraph.models.blend.members.tf_idf import TfIdfSvmMember
from dist_textgraph.models.linear.features import TfIdfFeatures
from dist_textgraph.models.linear.learner import build_term_features


class LinearMember(TfIdfSvmMember):
    name = "linear"
    prior_weight = 0.45
    is_fallback = True
    is_baseline = True

    def build_features(self) -> TfIdfFeatures:
        return build_term_features(self.context)
