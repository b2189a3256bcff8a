"""Hardware support for reduced precision."""

import torch


def supports_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
