"""Answers as service replies, and back."""

import math

import numpy as np
from geometry_msgs.msg import PoseStamped

from freeocc_ros import msg
from freeocc_ros.nodes.messages import fields
from freeocc_ros.nodes.messages.vectors import colour, ground_pose, header, point, time_of, vector, xyz_of
from freeocc_ros.query.answers import Answer, DetachedMatch, Entry, Match, Room, Status
from freeocc_ros.recordings.sync.messages import stamp_of
from freeocc_ros.srv import QueryText


def reply_from(answer: Answer, frame: str) -> QueryText.Response:
    reply = QueryText.Response(found=answer.found, status=answer.status.value, message=answer.message)
    reply.matches = [_match_message(match, frame) for match in answer.matches]
    reply.detached = [
        msg.DetachedMatch(
            part=int(one.part), score=float(one.score), size=vector(one.size), last_seen=time_of(one.last_seen)
        )
        for one in answer.detached
    ]
    if answer.look is not None:
        reply.has_look, reply.look = True, ground_pose(frame, answer.look)
    return reply


def answer_from(text: str, reply: QueryText.Response) -> Answer:
    detached = [
        DetachedMatch(one.part, one.score, xyz_of(one.size), one.last_seen.sec + one.last_seen.nanosec / 1e9)
        for one in reply.detached
    ]
    look = _pose_from(reply.look) if reply.has_look else None
    return Answer(text, Status(reply.status), reply.message, list(map(_match_from, reply.matches)), detached, look)


def thing_from(entry: Entry) -> msg.Thing:
    return msg.Thing(name=entry.name, count=int(entry.count), voxels=int(entry.voxels), colour=colour(entry.colour))


def room_message(room: Room) -> msg.Room:
    message = msg.Room(id=room.id, name=room.name, storey=room.storey, area=room.area, position=point(room.position))
    fields.put(message.neighbours, room.neighbours)
    fields.put(message.outline, room.outline)
    return message


def room_from(message: msg.Room) -> Room:
    where = message.storey, message.area, xyz_of(message.position)
    return Room(message.id, message.name, *where, list(message.neighbours), fields.take(message, "outline", -1, 2))


def _match_message(match: Match, frame: str) -> msg.Match:
    message = msg.Match(header=header(frame, match.last_seen), id=int(match.id), score=float(match.score))
    message.position, message.size, message.voxels = point(match.position), vector(match.size), int(match.voxels)
    message.room, message.distance = match.room or "", math.nan if match.distance is None else float(match.distance)
    if match.goal is not None:
        message.has_goal, message.goal = True, ground_pose(frame, match.goal)
    if match.picture:
        fields.write_file(message.picture, np.frombuffer(match.picture, np.uint8), "jpeg")
    return message


def _match_from(message: msg.Match) -> Match:
    return Match(
        id=message.id,
        score=message.score,
        position=xyz_of(message.position),
        size=xyz_of(message.size),
        voxels=message.voxels,
        last_seen=stamp_of(message),
        centres=np.zeros((0, 3), np.float32),
        goal=_pose_from(message.goal) if message.has_goal else None,
        room=message.room or None,
        distance=None if math.isnan(message.distance) else message.distance,
        picture=bytes(message.picture.data),
    )


def _pose_from(message: PoseStamped) -> tuple[float, float, float]:
    place, turn = message.pose.position, message.pose.orientation
    return place.x, place.y, 2 * math.atan2(turn.z, turn.w)
