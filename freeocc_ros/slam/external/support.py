"""Whether the camera really moved, when an outside pose and odometry disagree about it."""

from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import Quality, align
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.overlap import overlap
from freeocc_ros.slam.rigid import NO_PRIOR, inverse, tidied

_CLEARLY = 0.15  # of a score


def was_carried(before: Frame, start: Pose, view: DepthFrame, by_odometry: Pose, given: Pose) -> bool:
    """Whether the images support the given pose, not odometry's. `start` is the pose of the frame `before`."""
    earlier = DepthFrame(before)
    if earlier.blank or view.blank:
        return False
    guesses = [tidied(inverse(start) @ pose) for pose in (by_odometry, given)]
    driven, carried = (align(earlier.template, view.pyramid, guess, NO_PRIOR) for guess in guesses)
    best = carried if carried.score > driven.score + _CLEARLY else driven
    if best.quality >= Quality.FAIR:
        errors = [sum(separation(best.offset, guess)) for guess in guesses]
        return errors[1] < 0.5 * errors[0]
    # The given pose leaves the two views too little in common, so only odometry's can be tested.
    stayed, went = (overlap(earlier.thumbnail, start, view.thumbnail, pose) for pose in (by_odometry, given))
    return (stayed.other_shape or stayed.other_texture) and not (stayed.same_texture or went.other_shape)
