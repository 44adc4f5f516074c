"""The examples' Nav2 client, on a stand-in for the action."""

import importlib
import os
import signal
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from action_msgs.msg import GoalStatus


class Nav2:
    """Drives for ever, unless it is cancelled. The signal arrives before it has even answered."""

    accepted = True

    def __init__(self, number):
        self.number, self.outcome = number, Future()

    def wait_for_server(self, timeout_sec):
        return True

    def send_goal_async(self, goal):
        os.kill(os.getpid(), self.number)
        (sent := Future()).set_result(self)
        return sent

    def get_result_async(self):
        return self.outcome

    def cancel_goal_async(self):
        self.outcome.set_result(SimpleNamespace(status=GoalStatus.STATUS_CANCELED))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_goal_is_cancelled_when_the_program_is_stopped(monkeypatch, number):
    monkeypatch.setitem(sys.modules, "nav2_msgs.action", SimpleNamespace(NavigateToPose=SimpleNamespace(Goal=dict)))
    module, nav2, before = importlib.import_module("examples.nav2_driver"), Nav2(number), signal.getsignal(number)
    monkeypatch.setattr(module, "ActionClient", lambda *_: nav2)
    driver = module.Driver(SimpleNamespace(node=None, wait=lambda condition, _: bool(condition())))
    with pytest.raises(SystemExit) as stopped:
        driver.go_to(None)
    assert (stopped.value.code, nav2.outcome.done()) == (128 + number, True)
    assert signal.getsignal(number) == before
