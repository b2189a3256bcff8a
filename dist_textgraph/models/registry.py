"""The models that `--model` can name."""

from dist_textgraph.errors import InputError
from dist_textgraph.models.blend.spec import BlendSpec
from dist_textgraph.models.degraph.spec import DeGraphSpec
from dist_textgraph.models.gcn.spec import PoiGCNSpec, TextGCNSpec
from dist_textgraph.models.linear.spec import LinearSpec
from dist_textgraph.models.maskgcn.spec import MaskGCNSpec
from dist_textgraph.models.spec import ModelSpec

MODELS: dict[str, ModelSpec] = {
    "auto": BlendSpec(),
    "textgcn": TextGCNSpec(),
    "poi": PoiGCNSpec(),
    "degraph": DeGraphSpec(),
    "maskgcn": MaskGCNSpec(),
    "linear": LinearSpec(),
}

BASELINE = MODELS["linear"]
"""The model whose scores are reported beside every other model's."""


def get_model_spec(name: str) -> ModelSpec:
    if name not in MODELS:
        raise InputError(f"model.name={name}: must be one of {', '.join(MODELS)}")
    return MODELS[name]
