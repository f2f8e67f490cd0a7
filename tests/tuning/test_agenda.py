"""Which variants a run of `tune` reaches before its time is up."""

from tilebuild.tuning.agenda import Agenda, Waiting


def variant(kernel, is_known=False, swept_us=1, other_us=0):
    return Waiting(kernel, (), is_known, False, swept_us, other_us)


def test_real_traffic_comes_first_then_a_sweeps_and_last_what_was_tuned():
    order = [
        variant("a", other_us=900),
        variant("b", other_us=5),
        variant("c", swept_us=10**6),
        variant("d"),
        variant("e", is_known=True, other_us=10**6),
    ]
    agenda = Agenda(order[::-1])
    assert [agenda.take() for _ in order] == order


def test_a_kernel_that_gains_nothing_gives_way_though_it_takes_more_time():
    agenda = Agenda([variant("stuck", swept_us=1000)] * 30 + [variant("gains")] * 30)
    taken = []
    for _ in range(30):
        taken.append(kernel := agenda.take().kernel)
        agenda.report(kernel, 0.05 * (kernel == "gains"))
    assert taken[0] == "stuck" and taken.count("gains") >= 28
