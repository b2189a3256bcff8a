"""The default batch size and learning rates of DeGraph-Net."""

from dist_textgraph.config.model import EncoderSettings

DEFAULT_BATCH_SIZE = 32
MIN_STEPS_PER_EPOCH = 50
BASE_WIDTH = 768
BASE_WARMUP_LEARNING_RATE = 2e-5
BASE_JOINT_LEARNING_RATE = 1e-5
MAX_DEFAULT_LEARNING_RATE = 5e-4
RAMP_FRACTION = 0.1


def get_default_batch_size(device: str, world_size: int, train_row_count: int) -> int:
    """Return the global batch size when train.batch_size is unset.

    Each GPU adds `DEFAULT_BATCH_SIZE` rows, to amortize the gradient all-reduce, as long as an
    epoch keeps `MIN_STEPS_PER_EPOCH` steps. On CPUs the size is constant.
    """
    if device == "cpu":
        return DEFAULT_BATCH_SIZE
    max_multiple = max(train_row_count // (MIN_STEPS_PER_EPOCH * DEFAULT_BATCH_SIZE), 1)
    return DEFAULT_BATCH_SIZE * min(world_size, max_multiple)


def get_encoder_learning_rate(
    settings: EncoderSettings, width: int, is_warmup: bool, batch_growth: float
) -> float:
    """Return the configured peak learning rate, or the default.

    The default is higher for a narrow encoder, and follows Adam's square root rule when the default
    batch size has grown by the factor `batch_growth`.
    """
    if is_warmup:
        configured_rate, base_rate = settings.warmup_learning_rate, BASE_WARMUP_LEARNING_RATE
    else:
        configured_rate, base_rate = settings.learning_rate, BASE_JOINT_LEARNING_RATE
    default_rate = base_rate * (BASE_WIDTH / width) ** 2 * batch_growth**0.5
    return configured_rate or min(default_rate, MAX_DEFAULT_LEARNING_RATE)


def get_learning_rate_scale(progress: float) -> float:
    """Map the completed fraction of a phase to a factor that rises to 1, then falls to 0."""
    return min(progress / RAMP_FRACTION, (1 - progress) / (1 - RAMP_FRACTION))
