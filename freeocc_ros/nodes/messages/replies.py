"""Answers as service replies, and back."""

import math

import numpy as np

from freeocc_ros import msg
from freeocc_ros.nodes.messages.vectors import colour, header, point, stamped_pose, vector, xyz_of
from freeocc_ros.query.answers import Answer, Entry, Match
from freeocc_ros.recordings.sync.messages import stamp_of
from freeocc_ros.srv import QueryText


def reply_from(answer: Answer, frame: str) -> QueryText.Response:
    matches = [_match_message(match, frame) for match in answer.matches]
    return QueryText.Response(found=bool(answer.found), matches=matches, message=answer.message)


def answer_from(text: str, reply: QueryText.Response) -> Answer:
    return Answer(text, reply.found, reply.message, [_match_from(match) for match in reply.matches], None)


def thing_from(entry: Entry) -> msg.Thing:
    return msg.Thing(name=entry.name, count=int(entry.count), voxels=int(entry.voxels), colour=colour(entry.colour))


def _match_message(match: Match, frame: str) -> msg.Match:
    message = msg.Match(header=header(frame, match.last_seen), id=int(match.id), score=float(match.score))
    message.position, message.size, message.voxels = point(match.position), vector(match.size), int(match.voxels)
    if match.goal is not None:
        x, y, yaw = match.goal
        # To TF, the stamp 0 means the latest.
        message.goal = stamped_pose(header(frame, 0.0), (x, y, 0), (0, 0, math.sin(yaw / 2), math.cos(yaw / 2)))
        message.has_goal = True
    return message


def _match_from(message: msg.Match) -> Match:
    place, turn = message.goal.pose.position, message.goal.pose.orientation
    return Match(
        id=message.id,
        score=message.score,
        position=xyz_of(message.position),
        size=xyz_of(message.size),
        voxels=message.voxels,
        last_seen=stamp_of(message),
        centres=np.zeros((0, 3), np.float32),
        goal=(place.x, place.y, 2 * math.atan2(turn.z, turn.w)) if message.has_goal else None,
    )
