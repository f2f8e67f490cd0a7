"""A kernel's time does not depend on how long the host takes to launch it."""

from types import SimpleNamespace

import pytest

from tilebuild.runtime.searches import timing

KERNEL, FILL, CALL = 5, 20, 3  # microseconds


class Timeline:
    """A stream that starts each piece of work once it is queued and the last has ended."""

    def __init__(self):
        self.host, self.gpu, self.events = 0, 0, {}

    def queue(self, length):
        self.host += CALL
        self.gpu = max(self.gpu, self.host) + length

    def call(self, name, *args):
        match name:
            case "cuMemsetD8Async":
                self.queue(FILL)
            case "cuEventRecord":
                self.queue(0)
                self.events[args[0]] = self.gpu
            case "cuEventSynchronize":
                self.host = max(self.host, self.events[args[0]])
            case "cuEventElapsedTime":
                return (self.events[args[1]] - self.events[args[0]]) / 1000

    def launch_after(self, delay):
        def launch(begin):
            begin()
            self.host += delay
            self.queue(KERNEL)

        return launch


@pytest.mark.parametrize("delay", [0, 50, 900])
def test_a_slow_host_adds_nothing(monkeypatch, delay):
    line = Timeline()
    api = SimpleNamespace(cuEventQuery=lambda event: (line.events[event] > line.host,))
    monkeypatch.setattr(timing.driver, "call", line.call)
    monkeypatch.setattr(timing.driver, "api", lambda: api)
    watch, slow = timing.Stopwatch(0, 0, 1, "start", "end"), line.launch_after(delay)
    assert watch.in_turns([line.launch_after(0), slow], 4) == [[KERNEL] * 4] * 2
    assert watch.mean(slow, None).mean_us == KERNEL
