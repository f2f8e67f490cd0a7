"""Requests to a small Gemma 3 or Llama with TileGym's kernels: `python sweep.py [gemma|llama]`."""

import random
import sys
from typing import Any

import torch
import transformers
from tilegym.transformers import monkey_patch

BATCHES, LENGTHS, NEW_TOKENS = range(1, 9), range(2, 2041), 2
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


@torch.no_grad()
def request(model: Any, batch: int, length: int) -> list[Any]:
    """The logits of a prefill and of a few decode steps."""
    total = length + NEW_TOKENS
    tokens = (torch.arange(batch * total, device="cuda") * 7919 % 32000).view(batch, total)
    steps, cache, logits = tokens.split([length] + [1] * NEW_TOKENS, 1), None, []
    for step in steps:
        output = model(input_ids=step, past_key_values=cache, use_cache=True, logits_to_keep=1)
        cache = output.past_key_values
        logits.append(output.logits)
    return logits


def sweep() -> list[tuple[int, int]]:
    """Every batch size with lengths of every magnitude, round and odd.

    Host code picks tile sizes and split counts from these, and only those that it picks are built.
    """
    rng = random.Random(0)
    edges = LENGTHS[0], 128, 256, 512, 1024, 1536, LENGTHS[-1]
    spans = zip(edges, edges[1:], strict=False)
    odd = [(b, rng.randrange(low + 1, high)) for low, high in spans for b in BATCHES]
    ends = [
        (b, n) for b in (BATCHES[0], 3, BATCHES[-1]) for n in (*edges, 15, 16, 63, 64, 127, 255)
    ]
    return odd + ends


if __name__ == "__main__":
    loaded = load(sys.argv[1] if sys.argv[1:] else "gemma")
    for shape in sweep():
        request(loaded, *shape)
