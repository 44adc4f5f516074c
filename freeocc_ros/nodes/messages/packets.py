"""Values that travel as packed bytes."""

from typing import Any

from freeocc_ros import msg
from freeocc_ros.core.packing import packed_pieces


def write_packet(message: msg.Packet, value: Any) -> None:
    for piece in packed_pieces(value):
        message.payload.frombytes(piece)
