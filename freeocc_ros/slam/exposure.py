"""Whether a camera's auto-exposure has settled since it started."""

import math

from freeocc_ros.core.frames import Frame

_LONGEST_S = 2.0
_DARK, _BRIGHT = 40.0, 235.0  # a first frame beyond these is taken to be badly exposed
_RATE = 0.4  # of the brightness, each second
_WINDOW_S = 0.09


class Exposure:
    """It has not while the brightness keeps running one way."""

    def __init__(self) -> None:
        self.settled = False
        self._start = self._stamp = self._brightness = math.nan
        self._direction = 0.0

    def observe(self, frame: Frame) -> None:
        elapsed = frame.stamp - self._stamp
        if self.settled or 0.0 <= elapsed < _WINDOW_S:
            return
        brightness = float(frame.colour[::8, ::8].mean()) + 1.0
        if math.isnan(self._start):
            self._start = frame.stamp
            self.settled = _DARK < brightness < _BRIGHT
        else:
            change = math.log(brightness / self._brightness)
            running = abs(change) > _RATE * elapsed and change * self._direction >= 0.0
            self.settled = not (running and 0.0 <= frame.stamp - self._start < _LONGEST_S)
            self._direction = change
        self._stamp, self._brightness = frame.stamp, brightness
