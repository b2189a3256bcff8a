import pytest
import torch
from transformers import BertConfig, DebertaV2Config, DebertaV2Model

from dist_textgraph.models.encoder.deberta import run_deberta, supports_windowed_attention

V3_OPTIONS = {
    "vocab_size": 50,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "initializer_range": 0.3,
    "relative_attention": True,
    "position_buckets": 8,
    "max_relative_positions": 12,
    "position_biased_input": False,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
}


def create_inputs(length):
    lengths = torch.tensor([length, max(length // 2, 1), 1])
    mask = (torch.arange(length) < lengths[:, None]).long()
    return torch.randint(1, 50, mask.shape) * mask, mask, (mask[:, None, None] - 1) * 1e4


@pytest.mark.parametrize("length", [1, 3, 9, 40])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"share_att_key": False},
        {"pos_att_type": ["c2p"], "share_att_key": False},
        {"pos_att_type": ["p2c"], "share_att_key": False},
        {"position_buckets": -1, "norm_rel_ebd": "none"},
        {"position_buckets": 256, "max_relative_positions": -1},
        {"conv_kernel_size": 3, "conv_act": "gelu"},
        {"position_biased_input": True, "type_vocab_size": 2, "embedding_size": 8},
    ],
    ids=str,
)
def test_states_and_gradients_equal_the_stock_model(options, length):
    torch.manual_seed(0)
    model = DebertaV2Model(DebertaV2Config(**V3_OPTIONS | options)).double().eval()
    assert supports_windowed_attention(model.config)
    token_ids, mask, key_bias = create_inputs(length)
    output_gradient = torch.randn(int(mask.sum()), 16, dtype=torch.float64)

    def differentiate(states):
        states, parameters = states[mask.bool()], dict(model.named_parameters())
        return states, torch.autograd.grad(states, parameters, output_gradient)

    expected = differentiate(model(input_ids=token_ids, attention_mask=mask).last_hidden_state)
    actual = differentiate(run_deberta(model, token_ids, mask, key_bias))
    # The stock model computes its attention scale in float32.
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)


def test_only_reachable_positions_are_projected():
    config = DebertaV2Config(**V3_OPTIONS | {"position_buckets": 256, "max_relative_positions": -1})
    model, shapes = DebertaV2Model(config), []
    projection = model.encoder.layer[0].attention.self.key_proj
    projection.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    run_deberta(model, *create_inputs(10))
    assert shapes == [(3, 10, 16), (20, 16)]


def test_attention_dropout_applies_only_in_training():
    model = DebertaV2Model(DebertaV2Config(**V3_OPTIONS, hidden_dropout_prob=0.0))
    inputs = create_inputs(9)
    for is_training in (True, False):
        model.train(is_training)
        assert run_deberta(model, *inputs).equal(run_deberta(model, *inputs)) != is_training


@pytest.mark.parametrize(
    "config",
    [
        BertConfig(),
        DebertaV2Config(**V3_OPTIONS | {"relative_attention": False}),
        DebertaV2Config(**V3_OPTIONS | {"pos_att_type": None}),
    ],
    ids=["bert", "absolute positions", "no position terms"],
)
def test_other_configurations_are_unsupported(config):
    assert not supports_windowed_attention(config)
