"""Jobs such as Liger's users run, on one layer of a public model's sizes, with random weights.

Usage: LIGER_KERNEL_IMPL=cutile python jobs.py FAMILY...
"""

import sys
from typing import Any

import torch
import transformers
from liger_kernel.transformers import monkey_patch

SIZES = "hidden_size intermediate_size num_attention_heads num_key_value_heads vocab_size"
FAMILIES = {
    "llama": (4096, 14336, 32, 8, 128256),
    "gemma3_text": (1152, 6912, 4, 1, 262144),
    "mistral": (5120, 14336, 32, 8, 131072),
    "qwen2": (3584, 18944, 28, 4, 152064),
    "qwen3": (2560, 9728, 32, 8, 151936),
    "gemma2": (2304, 9216, 8, 4, 256000),
    "phi3": (3072, 8192, 32, 32, 32064),
    "olmo2": (4096, 11008, 32, 32, 100352),
}
WAYS = "bfloat16", "autocast", "float16", "lora", "checkpointing", "evaluation"


def model_for(family: str, way: str, ranks: int = 1) -> Any:
    """With `ranks`, the inner size is one rank's share under tensor parallelism."""
    # Liger registers no cuTile rope.
    monkey_patch.MODEL_TYPE_TO_APPLY_LIGER_FN[family](rope=False)
    sizes = dict(zip(SIZES.split(), FAMILIES[family], strict=True))
    sizes["intermediate_size"] //= ranks
    config = transformers.AutoConfig.for_model(family, num_hidden_layers=1, **sizes)
    dtype = {"autocast": torch.float32, "float16": torch.float16}.get(way, torch.bfloat16)
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    if way == "lora":
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear"))
    if way == "checkpointing":
        model.gradient_checkpointing_enable()
    return model.train(way != "evaluation")


def step(model: Any, way: str, batch: int, length: int) -> Any:
    """The loss."""
    tokens = (torch.arange(batch * length, device="cuda") * 7919 % 32000).view(batch, length)
    # Liger's fused loss takes only bfloat16.
    options = {"skip_logits": False} if way in ("autocast", "float16") else {}
    autocast = torch.autocast("cuda", torch.bfloat16, enabled=way == "autocast")
    with autocast, torch.set_grad_enabled(model.training):
        loss = model(input_ids=tokens, labels=tokens, use_cache=False, **options).loss
    if model.training:
        loss.backward()
    return loss.detach()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for chosen in WAYS:
            made = model_for(name, chosen)
            step(made, chosen, 2, 512)
            step(made, chosen, 3, 333)
