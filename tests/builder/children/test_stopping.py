"""Ctrl-C at the worst moments. Each case has a process of its own, which an alarm ends."""

PRELUDE = """
import signal, sys, threading, time
from tilebuild.builder.children.parallel import run_tasks
from tilebuild.builder.children.stopping import stoppable_children

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(300)
"""


def test_at_any_line_it_ends_as_an_interrupt(project):
    code = """
        def attempt(target):
            lines = {}

            def trace(frame, *_):
                line = frame.f_code.co_filename, frame.f_lineno
                if line == target and line not in lines:
                    signal.raise_signal(signal.SIGINT)
                lines[line] = None
                return trace

            try:
                with stoppable_children() as children:
                    sys.settrace(trace)
                    try:
                        children.run(["true"], 60)
                        list(run_tasks(children, [1, 2], lambda _: children.run(["true"], 60), 2))
                    finally:
                        sys.settrace(None)
            except KeyboardInterrupt:
                return lines, True
            return lines, False

        files = set()
        for target in attempt(None)[0]:
            lines, interrupted = attempt(target)
            assert interrupted == (target in lines), target
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if interrupted:
                files.add(target[0].rpartition("/")[2])
        assert {"threading.py", "subprocess.py", "processes.py"} <= files
    """
    assert project.python(code, PRELUDE) == ""


def test_a_signal_that_lands_on_another_thread_is_heard(project):
    code = """
        def work(_):
            with children.start(["sleep", "600"]) as child:
                time.sleep(0.5)  # until the main thread waits
                signal.pthread_kill(threading.get_ident(), signal.SIGINT)
                print(child.wait())

        try:
            with stoppable_children() as children:
                list(run_tasks(children, [1], work, 1))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert project.python(code, PRELUDE) == "-9\ninterrupted\n"


def test_an_echo_is_one_stop_and_a_later_one_ends_a_stuck_block(project):
    code = """
        with stoppable_children():
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
            print("stuck", flush=True)
            time.sleep(1.1)
            signal.raise_signal(signal.SIGINT)
            print("still stuck", flush=True)
    """
    assert project.python(code, PRELUDE, status=130) == "stuck\n"


def test_another_thread_and_another_handler_are_left_alone(project):
    code = """
        def block():
            with stoppable_children() as children:
                print(children.run(["true"], 60)[0], signal.getsignal(signal.SIGINT) is handler)

        handler = signal.default_int_handler
        thread = threading.Thread(target=block)
        thread.start()
        thread.join()
        signal.signal(signal.SIGINT, handler := lambda *_: None)
        block()
    """
    assert project.python(code, PRELUDE) == "0 True\n0 True\n"
