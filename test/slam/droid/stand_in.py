"""A stand-in for DROID-SLAM's `droid.py`, after its source at commit 2dfd39f.

It has the same interface, conventions and ways of failing. In place of the network, it recognises each image among
`Droid.views`, and answers with the truth, spoilt as a front end would spoil it until a bundle adjustment has run.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation

FRESH_ERROR = 0.08  # m, on the two newest keyframes
MONOCULAR_UNIT = 2.7  # m


def thumbnail(rgb):
    return cv2.resize(np.ascontiguousarray(rgb), (32, 24), interpolation=cv2.INTER_AREA).astype(float)


def as_row(world_from_camera):
    camera_from_world = np.linalg.inv(world_from_camera)
    return torch.tensor([*camera_from_world[:3, 3], *Rotation.from_matrix(camera_from_world[:3, :3]).as_quat()])


class Video:
    def __init__(self, size, buffer):
        height, width = size
        self.counter, self.ready = SimpleNamespace(value=0), SimpleNamespace(value=0)
        self.get_lock = nullcontext
        self.tstamp = torch.zeros(buffer, dtype=torch.float32)
        # Untouched pages of these take no memory.
        self.images = torch.from_numpy(np.zeros((buffer, 3, height, width), np.uint8))
        self.disps_up = torch.from_numpy(np.zeros((buffer, height, width), np.float32))
        self.poses = torch.tensor([[0.0, 0, 0, 0, 0, 0, 1]]).repeat(buffer, 1)
        self.disps = torch.ones(buffer, height // 8, width // 8)
        self.disps_sens = torch.zeros(buffer, height // 8, width // 8)
        self.intrinsics = torch.zeros(buffer, 4)

    def append(self, tstamp, image, depth, intrinsics):
        slot = self.counter.value
        self.counter.value += 1
        self.tstamp[slot] = tstamp  # an IndexError, once the buffer is full
        self.images[slot], self.intrinsics[slot] = image, intrinsics / 8.0
        if depth is not None:
            depth = depth[3::8, 3::8]
            self.disps_sens[slot] = torch.where(depth > 0, 1.0 / depth, depth)


class Droid:
    views = ()  # frames with their true depth and `map_pose`
    drift = 0.0  # m, upwards, for each metre from the first keyframe
    depth_error = 0.0  # a share
    diverges_at = None  # the index of a view
    runs_out_of_memory = False
    started = 0

    def __init__(self, args):
        print(args.weights)
        torch.load(args.weights)["module.update.weight.2.weight"]
        for name in ("beta", "frontend_thresh", "frontend_window", "frontend_radius", "frontend_nms"):
            getattr(args, name)
        assert args.disable_vis
        assert not args.stereo
        assert min(args.backend_thresh, args.backend_radius, args.backend_nms) > 0
        assert args.image_size[0] % 8 == args.image_size[1] % 8 == 0
        Droid.started += 1
        self.args, self.video, self.frontend = args, Video(args.image_size, args.buffer), self._frontend
        self._thumbnails = np.array([thumbnail(view.colour) for view in self.views])
        self._held, self._adjusted, self._unit, self._guess = [], 0, None, None

    def track(self, tstamp, image, depth=None, intrinsics=None):
        frontend, index = self.frontend, self._recognise(image, intrinsics)
        assert depth is None or (depth.dtype == torch.float32 and list(depth.shape) == self.args.image_size)
        if self._unit is None:
            self._unit = MONOCULAR_UNIT if depth is None else 1.0
        if not self._held or self._flow(self._held[-1], index) > self.args.filter_thresh:
            self.video.append(tstamp, image[0], depth, intrinsics)
            self._held.append(index)
            frontend()

    def backend(self, steps=12, normalize=True):
        video, count = self.video, self.video.counter.value
        assert count > 1
        if self.runs_out_of_memory:
            raise torch.cuda.OutOfMemoryError
        if normalize and not video.disps_sens.any():
            self._unit /= float(video.disps[:count].mean())
        self._adjusted, self._guess = count, None
        self._solve(range(count))

    def traj_filler(self, stream):
        video, rows = self.video, []
        for tstamp, image, intrinsics in stream:
            slot = video.counter.value
            before, index = int((video.tstamp[:slot] <= tstamp).sum()) - 1, self._recognise(image, intrinsics)
            assert self._held[before] <= index <= [*self._held, index][before + 1], "its stamp is out of order"
            offset = np.linalg.inv(self.views[self._held[before]].map_pose) @ self.views[index].map_pose
            offset[:3, 3] /= self._unit
            rows.append(as_row(self._estimate(before) @ offset))
            video.tstamp[slot], video.images[slot], video.poses[slot], video.disps[slot] = tstamp, image[0], rows[-1], 1
        return SimpleNamespace(data=torch.stack(rows).float())

    def terminate(self, stream=None):
        del self.frontend
        for steps in (7, 12):
            print("#" * 32)
            self.backend(steps)
        rows = self.traj_filler(stream).data.numpy()
        back = Rotation.from_quat(rows[:, 3:]).inv()
        return np.hstack([-back.apply(rows[:, :3]), back.as_quat()])

    def _frontend(self):
        video, count = self.video, self.video.counter.value
        if count < self.args.warmup:
            return
        if self._guess is not None:  # a new keyframe starts from whatever its slot holds
            assert torch.equal(video.disps[count - 1], self._guess)
        self._solve(range(count - 4 if video.ready.value else 0, count))
        if video.ready.value and self._flow(self._held[-4], self._held[-2]) < 2 * self.args.keyframe_thresh:
            for table in (video.tstamp, video.images, video.poses, video.disps, video.disps_sens):  # but not disps_up
                table[count - 3 : count - 1] = table[count - 2 : count].clone()
            del self._held[-3]
            count = video.counter.value = count - 1
        if self._held[-1] == Droid.diverges_at:
            video.poses[count - 3 : count], Droid.diverges_at = torch.nan, None
        video.ready.value = 1
        video.poses[count], video.disps[count] = video.poses[count - 1], video.disps[count - 3 : count - 1].median()
        self._guess = video.disps[count].clone()

    def _solve(self, slots):
        video, (height, width) = self.video, self.args.image_size
        for slot in slots:
            depth = cv2.resize(self.views[self._held[slot]].depth, (width, height), interpolation=cv2.INTER_LINEAR)
            inverse = self._unit / np.where(depth > 0, depth, 100.0)
            if slot >= self._adjusted:
                inverse[height * 2 // 3 :] *= 1 + self.depth_error
            video.poses[slot], video.disps[slot] = as_row(self._estimate(slot)), torch.tensor(inverse[::8, ::8])
            if self.args.upsample:
                left = 64 * (1 + self._held[slot] % 5)
                inverse[96:160, left : left + 64] *= 2.0  # a mismatch, which no other view bears out
                video.disps_up[slot] = torch.tensor(inverse)

    def _estimate(self, slot):
        first, pose = self.views[self._held[0]].map_pose, self.views[self._held[slot]].map_pose.copy()
        if slot >= self._adjusted:
            pose[2, 3] += self.drift * np.linalg.norm(pose[:3, 3] - first[:3, 3])
            pose[2, 3] += FRESH_ERROR * (slot >= len(self._held) - 2) * bool(self.drift)
        pose = np.linalg.inv(first) @ pose
        pose[:3, 3] /= self._unit
        return pose

    def _flow(self, first, second):
        """Roughly, in pixels of an eighth of the image, for things 2 m away."""
        motion = np.linalg.inv(self.views[first].map_pose) @ self.views[second].map_pose
        angle = np.linalg.norm(motion[:3, 3]) / 2 + Rotation.from_matrix(motion[:3, :3]).magnitude()
        return angle * float(self.video.intrinsics[0, 0])

    def _recognise(self, image, intrinsics):
        height, width = self.args.image_size
        assert (image.dtype, image.shape, intrinsics.dtype) == (torch.uint8, (1, 3, height, width), torch.float32)
        errors = np.abs(self._thumbnails - thumbnail(image[0, [2, 1, 0]].permute(1, 2, 0).numpy())).mean(axis=(1, 2, 3))
        assert errors.min() < 2, "no view in BGR order looks like this"
        np.testing.assert_allclose(intrinsics, self.views[0].camera.resized(width, height).intrinsics, rtol=1e-5)
        return int(errors.argmin())
