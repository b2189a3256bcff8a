"""The members that `auto` can blend."""

from dist_textgraph.models.blend.members.base import BlendMember, EpochMember
from dist_textgraph.models.blend.members.encoder import EncoderMember
from dist_textgraph.models.blend.members.graph import GraphMember
from dist_textgraph.models.blend.members.linear import LinearMember
from dist_textgraph.models.blend.members.phrases import PhraseMember
from dist_textgraph.models.blend.members.self_trained import SelfTrainedMember

EPOCH_MEMBER: type[EpochMember] = GraphMember
"""The member that the training loop trains. It is always present."""

MEMBERS: list[type[BlendMember]] = [
    LinearMember,
    PhraseMember,
    SelfTrainedMember,
    EncoderMember,
]
"""The members that are fitted after the last epoch. Earlier ones have priority for memory."""
