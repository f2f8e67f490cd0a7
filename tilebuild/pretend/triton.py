"""Triton imports and sees the card. Its kernels are refused."""

import sys
from types import SimpleNamespace
from typing import Any

from tilebuild.pretend.machine import Machine, StandIn
from tilebuild.pretend.properties import Properties, attributes


class Driver(SimpleNamespace, StandIn):
    pass


def install(machine: Machine) -> None:
    import triton

    def run(kernel: Any, *args: Any, **keywords: Any) -> None:
        machine.refuse("a Triton kernel")

    def target() -> Any:
        major, minor = machine.card.capability
        return SimpleNamespace(backend="cuda", arch=10 * major + minor, warp_size=32)

    def properties(device: int) -> Properties:
        shared = attributes(machine)["MaxSharedMemoryPerBlockOptin"]
        return Properties(
            {"multiprocessor_count": machine.multiprocessors, "max_shared_mem": shared}
        )

    def time_once(
        function: Any, *args: Any, quantiles: Any = None, return_mode: str = "", **keywords: Any
    ) -> Any:
        """Nothing can be timed, so every function takes a millisecond."""
        function()
        quantiles = quantiles or next((x for x in args[1:] if isinstance(x, list | tuple)), ())
        if len(quantiles) > 1 or return_mode == "all" and not quantiles:
            return [1.0] * max(len(quantiles), 1)
        return 1.0

    if testing := getattr(triton, "testing", None):
        testing.do_bench = testing.do_bench_cudagraph = time_once
    runtime = getattr(triton, "runtime", None)
    for name in "JITFunction", "Autotuner":
        if cls := getattr(runtime, name, None):
            cls.run = run
    if driver := getattr(runtime, "driver", None):
        driver.set_active(
            Driver(
                get_current_target=target,
                get_current_device=lambda: 0,
                get_current_stream=lambda device: 0,
                get_benchmarker=lambda: time_once,
                get_device_interface=lambda: sys.modules["torch"].cuda,
                get_active_torch_device=lambda: sys.modules["torch"].device("cuda", 0),
                utils=SimpleNamespace(get_device_properties=properties),
            )
        )
