"""Triton imports and sees the card. Its kernels are refused."""

from types import SimpleNamespace
from typing import Any

from tilebuild.pretend.machine import Machine
from tilebuild.pretend.properties import Properties, attributes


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

    runtime = getattr(triton, "runtime", None)
    for name in "JITFunction", "Autotuner":
        if cls := getattr(runtime, name, None):
            cls.run = run
    if driver := getattr(runtime, "driver", None):
        driver.set_active(
            SimpleNamespace(
                get_current_target=target,
                get_current_device=lambda: 0,
                get_current_stream=lambda device: 0,
                get_benchmarker=lambda: run,
                utils=SimpleNamespace(get_device_properties=properties),
            )
        )
