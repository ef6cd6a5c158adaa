"""With no hints: the plan's order, bent around what the job has read."""

import time

from stager.store.index import State
from stager.transfer.order import PlanOrder


def copy_all(node, order):
    while tasks := order.take(1):
        node.engine.submit(tasks, 1)
        while not (results := node.engine.collect()):
            time.sleep(0.0005)
        ((number, state),) = results
        order.finished(number, state)
        if number in node.local:
            node.copied.append(number)


def test_what_the_job_has_read_is_copied_last(node):
    node = node(count=8)
    assert node.read([1, 4]) == 0
    copy_all(node, order := PlanOrder(node.index))
    assert node.copied == [0, 2, 3, 5, 6, 7, 1, 4]
    assert order.exhausted


def test_after_a_leap_it_comes_back_from_the_far_end(node):
    node = node(count=6)
    order = PlanOrder(node.index)
    order.leap(3)
    copy_all(node, order)
    assert node.copied == [3, 4, 5, 2, 1, 0]


def test_stops_asking_the_source_once_the_room_is_full(node):
    node = node(count=400)
    copy_all(node, PlanOrder(node.index))
    assert node.copied == list(range(len(node.copied)))
    assert node.index.tally()[State.NO_SPACE] == 64


def test_a_copy_is_checked_once_in_a_step(node):
    node = node(count=4)
    node.announce([1, 2])
    node.settle()
    assert [task.number for task in PlanOrder(node.index).take(9)] == [0, 3]
    node.index.begin_step()
    assert [task.number for task in PlanOrder(node.index).take(9)] == [0, 1, 2, 3]
