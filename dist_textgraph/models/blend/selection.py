"""The choice of the members that a run fits."""

import logging

from dist_textgraph.models.blend.members.base import BlendMember
from dist_textgraph.models.blend.members.registry import MEMBERS
from dist_textgraph.training.context import TrainingContext

log = logging.getLogger(__name__)


def create_members(context: TrainingContext) -> list[BlendMember]:
    """Create each of `MEMBERS` that applies and fits in the remaining memory. A collective."""
    members: dict[type[BlendMember], BlendMember] = {}
    remaining_bytes = context.memory_budget
    for member in MEMBERS:
        if not (member.is_applicable(context) and members.keys() >= set(member.dependencies)):
            continue
        required_bytes = member.estimate_memory(context)
        if required_bytes and required_bytes >= remaining_bytes:
            log.log(
                logging.WARNING if context.communicator.rank == 0 else logging.DEBUG,
                "Skipping the %s model, which needs %.1f GB on each worker, where %.1f GB remain",
                member.name,
                required_bytes / 1e9,
                remaining_bytes / 1e9,
            )
            continue
        remaining_bytes -= required_bytes
        members[member] = member(context, *(members[other] for other in member.dependencies))
    return list(members.values())
