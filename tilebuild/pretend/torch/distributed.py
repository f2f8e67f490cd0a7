"""Jobs of several ranks. NCCL's groups are Gloo's, which exchange small tensors for real."""

import os
from functools import wraps
from typing import Any

import torch

from tilebuild.pretend.torch import layouts, values
from tilebuild.pretend.torch.storage import BLANK, HOST, PLACE, UNKNOWN, labels, tensors_in

NAMESPACES = ("c10d", "_c10d_functional", "_dtensor")

# Their sizes may differ between the ranks, which could then disagree on skipping them.
_UNEVEN = ("alltoall", "all_to_all", "gather_", "scatter_")


def install() -> None:
    import torch.distributed as dist

    if not dist.is_available():
        return
    c10d = dist.distributed_c10d
    make, asked = c10d._new_process_group_helper, c10d._world.pg_map

    @wraps(make)
    def with_gloo(
        size: int, rank: int, ranks: Any, backend: Any, *args: Any, **keywords: Any
    ) -> Any:
        if "nccl" not in backend and backend != "undefined":
            return make(size, rank, ranks, backend, *args, **keywords)
        keywords |= dict.fromkeys(keywords.keys() & {"backend_options", "device_id"})
        group, store = make(size, rank, ranks, c10d.Backend("gloo"), *args, **keywords)
        if group in asked:
            asked[group] = backend, store
        return group, store

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    c10d._new_process_group_helper = with_gloo
    c10d.default_pg_nccl_timeout = c10d.default_pg_timeout
    c10d.is_nccl_available = dist.is_nccl_available = lambda: True
    c10d._get_object_coll_device = lambda group=None: "cpu"
    c10d.barrier = dist.barrier = _barrier


def collective(op: Any, args: Any, keywords: Any, place: int) -> Any:
    tensors, name = tensors_in((args, keywords)), op.overloadpacket.__name__
    is_large = any(map(values.is_large, tensors)) and not name.startswith(_UNEVEN)
    skips = is_large and place != HOST and op.namespace == "c10d"
    if op.namespace != "c10d" and is_large and name != "wait_tensor":
        meta = layouts.of_results(op, args, keywords)
        skips = meta is not layouts.FAILED
        if skips:
            result = (
                args[0]
                if name.endswith("_")
                else layouts.mapped(lambda x: values.made_up(*x), meta)
            )
    elif skips:
        result = _done(op, args)
    if not skips:
        for tensor in tensors:
            if BLANK in labels(tensor) and not values.is_large(tensor):
                tensor.copy_(values.readable(tensor))
        result = op(*args, **keywords)
    is_unknown = skips or any(UNKNOWN in labels(tensor) for tensor in tensors)
    for tensor in *tensors, *tensors_in([result]):
        labels(tensor).setdefault(PLACE, place)
        if is_unknown:
            labels(tensor)[UNKNOWN] = True
    return result


def _done(op: Any, args: Any) -> Any:
    """What one of c10d's operators returns: perhaps its first argument, and a finished Work."""
    future: Any = torch.futures.Future()
    future.set_result(tensors_in(args[:1]))
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    return work if len(op._schema.returns) == 1 else (args[0], work)


def _barrier(group: Any = None, async_op: bool = False, *args: Any, **keywords: Any) -> Any:
    return torch.distributed.all_reduce(
        torch.zeros(1, device="cpu"), group=group, async_op=async_op
    )
