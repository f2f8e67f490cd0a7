"""Requests to a small Gemma 3 or Llama with TileGym's kernels: `python sweep.py [gemma|llama]`."""

import sys
from typing import Any

import torch
import transformers
from tilegym.transformers import monkey_patch

import tilebuild

BATCHES, LENGTHS, NEW_TOKENS = range(1, 33), range(1, 8193), 2
SIZE = {
    "num_hidden_layers": 2,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "vocab_size": 32000,
}


def load(family: str, **size: int) -> Any:
    """With random weights, which are the same in every process."""
    if family == "gemma":
        monkey_patch.apply_tilegym_kernel_to_gemma3(use_cutile=True)
        config = transformers.Gemma3TextConfig(**SIZE | size)
    else:
        monkey_patch.apply_tilegym_kernel_to_llama(use_cutile=True)
        config = transformers.LlamaConfig(**SIZE | size)
    torch.manual_seed(0)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def request(model: Any, batch: int, length: int) -> list[Any]:
    """The logits of a prefill and of the decode steps."""
    tokens = (torch.arange(batch * length, device="cuda") * 7919 % 32000).view(batch, length)
    new = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": False}
    kept = {"output_logits": True, "return_dict_in_generate": True}
    return [*model.generate(tokens, attention_mask=torch.ones_like(tokens), **new, **kept).logits]


if __name__ == "__main__":
    loaded = load(sys.argv[1] if sys.argv[1:] else "gemma")

    def step(batch: int, length: int) -> None:
        if 2 * SIZE["intermediate_size"] * batch * length < 2**31:  # TileGym indexes with int32
            request(loaded, batch, length)

    tilebuild.sweep(step, batch=BATCHES, length=LENGTHS)
