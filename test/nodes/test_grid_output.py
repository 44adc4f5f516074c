"""`map` and `map_updates` over DDS, with a listener that handles them as Nav2's static layer does."""

import numpy as np
import pytest
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.messages.vectors import header
from freeocc_ros.nodes.tools.client_node import client_node
from freeocc_ros.nodes.transport import grid_output
from freeocc_ros.nodes.transport.pacing import LATCHED


class Source:
    def __init__(self, client):
        self.client, self.cells, self.corner = client, np.full((40, 60), -1, np.int8), 0.0
        node = client_node(client, build_config({"live.publish_interval": 0.002}))
        node.on_tick = lambda callback: node.every(0.05, callback)
        self.output = grid_output.GridOutput(node, self.build)
        self.output.changed()

    def build(self):
        grid = OccupancyGrid(header=header("map", 0.0), data=self.cells.ravel().tolist())
        (grid.info.height, grid.info.width), grid.info.origin.position.x = self.cells.shape, self.corner
        return grid

    def paint(self, rows, columns, state):
        self.cells[rows, columns] = state
        self.output.changed()

    def reaches(self, *listeners):
        def arrived():
            for listener in listeners:
                listener.cycle()
            return all(np.array_equal(one.cells, self.cells) and one.corner == self.corner for one in listeners)

        assert self.client.wait(arrived, 20)


class Listener:
    """Like the static layer, it keeps a whole map aside until its next cycle, and applies updates at once."""

    def __init__(self, client, updates):
        self.client, self.cells, self.corner, self.aside = client, np.zeros((0, 0)), None, None
        self.wholes, self.updates, self.deaf, self.stalled = [], [], False, False
        client.node.create_subscription(OccupancyGrid, "map", self.take_whole, LATCHED)
        if updates:
            client.node.create_subscription(OccupancyGridUpdate, "map_updates", self.take_update, 1)

    def take_whole(self, grid):
        self.aside = np.reshape(grid.data, (grid.info.height, grid.info.width)), grid.info.origin.position.x
        self.wholes.append(self.aside[0].copy())

    def take_update(self, update):
        self.updates.append(update)
        window = self.cells[update.y : update.y + update.height, update.x : update.x + update.width]
        if not self.deaf and window.shape == (update.height, update.width) and update.header.frame_id == "map":
            window[:] = np.reshape(update.data, window.shape)

    def cycle(self):
        self.client.wait(lambda: False, 0.001)
        if self.aside and not self.stalled:
            (self.cells, self.corner), self.aside = self.aside, None


@pytest.fixture
def source(ros):
    with Client() as client:
        yield Source(client)


@pytest.fixture
def nav2(source):
    with Client() as client:
        listener = Listener(client, updates=True)
        source.reaches(listener)
        source.paint(0, 0, 0)
        source.reaches(listener)
        for _ in range(10):  # until both ends have found all of the other's topics
            source.client.wait(listener.cycle, 0.03)
        yield listener


def test_a_small_change_travels_as_a_small_update(source, nav2):
    wholes = len(nav2.wholes)
    source.paint(slice(2, 5), 7, 100)
    source.reaches(nav2)
    assert len(nav2.wholes) == wholes
    assert len(nav2.updates[-1].data) <= 5 * 8


def test_lost_updates_are_made_up_for_without_a_further_change(source, nav2):
    nav2.deaf, heard = True, len(nav2.updates)
    source.paint(30, 50, 100)
    assert source.client.wait(lambda: nav2.cycle() or len(nav2.updates) > heard + 2, 20)
    nav2.deaf = False
    source.reaches(nav2)


def test_an_update_outlives_a_larger_map_that_waited_for_the_next_cycle(source, nav2):
    nav2.stalled, source.corner = True, -1.6
    source.cells = np.pad(source.cells, ((0, 0), (32, 0)), constant_values=-1)
    source.output.changed()
    assert source.client.wait(lambda: nav2.cycle() or nav2.aside, 20)
    source.paint(9, 9, 100)
    assert source.client.wait(lambda: nav2.cycle() or nav2.updates[-1].x == 9 or nav2.aside[0][9, 9] == 100, 20)
    nav2.stalled = False
    source.reaches(nav2)


def test_a_latecomer_without_updates_starts_from_the_present_and_gets_every_change_whole(source, nav2):
    source.paint(20, 20, 100)
    source.reaches(nav2)
    source.client.wait(nav2.cycle, 0.3)
    with Client() as client:
        plain = Listener(client, updates=False)
        source.reaches(plain, nav2)
        assert plain.wholes[0][20, 20] == 100
        source.paint(20, 20, 0)
        source.reaches(plain, nav2)


def test_updates_end_with_a_whole_map(source, monkeypatch):
    monkeypatch.setattr(grid_output, "WHOLE_AFTER_S", 0.3)
    with Client() as client:
        listener = Listener(client, updates=True)
        source.reaches(listener)
        source.paint(5, 5, 100)
        assert source.client.wait(lambda: listener.cycle() or listener.wholes[-1][5, 5] == 100, 20)
        source.client.wait(listener.cycle, 0.2)
        heard = len(listener.updates)
        source.client.wait(listener.cycle, 0.3)
        assert len(listener.updates) == heard
