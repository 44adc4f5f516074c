"""The renderer against a plain statement of splatting, and its gradients against finite differences."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import transform
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.refinement.renderer import render

CAMERA = Camera(20, 15, 18.0, 21.0, 9.2, 7.4)
POSE = pose_from((0.4, -1.0, 2.0), (0.3, -0.2, 0.5, 0.8))


def random_looks(rng, count, low=(-2, -2, -0.5), high=(2, 2, 3)):
    centres = transform(POSE, rng.uniform(low, high, (count, 3)))
    shapes = rng.uniform(-4.0, -1.0, (count, 3)), rng.normal(size=(count, 4)), rng.uniform(-7, 7, count)
    return np.column_stack([centres, *shapes, rng.random((count, 3))])


def reference(looks):
    """Every Gaussian over every pixel, front to back."""
    size = np.array([CAMERA.width, CAMERA.height])
    pixels = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1)
    image, light = np.zeros((*pixels.shape[:2], 5)), np.ones(pixels.shape[:2])
    points = transform(np.linalg.inv(POSE), looks[:, :3])
    for point, look in sorted(zip(points, looks, strict=True), key=lambda pair: pair[0][2]):
        if point[2] <= 0.1:
            continue
        centre = CAMERA.project(point)
        du, dv = np.clip(centre, -0.15 * size, 1.15 * size) - (CAMERA.cx, CAMERA.cy)
        jacobian = np.array([[CAMERA.fx, 0, -du], [0, CAMERA.fy, -dv]]) / point[2]
        root = jacobian @ POSE[:3, :3].T @ Rotation.from_quat(look[6:10]).as_matrix() @ np.diag(np.exp(look[3:6]))
        precision, offsets = np.linalg.inv(root @ root.T + 0.3 * np.eye(2)), pixels - centre
        alpha = np.exp(-0.5 * (offsets @ precision * offsets).sum(-1)) / (1 + np.exp(-look[10]))
        alpha = np.minimum(alpha, 0.99) * (alpha >= 1 / 255)
        image += (light * alpha)[..., None] * (*look[11:], point[2], 1.0)
        light *= 1 - alpha
    return image


def planes(image):
    return torch.stack([*image.colour, image.depth, image.alpha], dim=-1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(0, 150))
def test_the_image_is_that_of_the_plain_reference(seed, count):
    looks = random_looks(np.random.default_rng(seed), count)
    np.testing.assert_allclose(planes(render(torch.tensor(looks), CAMERA, POSE)), reference(looks), atol=1e-9)


def test_single_precision_holds_over_many_gaussians():
    looks = random_looks(np.random.default_rng(0), 20_000)
    single, double = (
        planes(render(torch.tensor(looks, dtype=t), CAMERA, POSE)) for t in (torch.float32, torch.float64)
    )
    np.testing.assert_allclose(single, double, atol=1e-3)


def test_gradients_match_finite_differences():
    looks = torch.tensor(random_looks(np.random.default_rng(1), 6, (-0.3, -0.3, 0.8), (0.3, 0.3, 1.5)))
    looks[:, 10] /= 4
    looks.requires_grad_()
    weights = torch.rand(4, CAMERA.height, CAMERA.width, 5, generator=torch.Generator().manual_seed(0)).double()

    def sums(values):
        return (weights * planes(render(values, CAMERA, POSE))).sum(dim=(1, 2))

    assert torch.autograd.gradcheck(sums, looks)
    assert torch.autograd.grad(sums(looks).sum(), looks)[0].abs().min() > 0


def test_nearest_is_the_depth_of_the_first_gaussian_at_each_pixel():
    looks = np.zeros((2, 14))
    looks[:, 2], looks[:, 3:6], looks[:, 9] = (2.0, 1.0), [[-1.8], [-5.0]], 1.0
    nearest = render(torch.tensor(looks), CAMERA, np.eye(4)).nearest
    assert nearest[7, [9, 12, 19]].tolist() == [1.0, 2.0, np.inf]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_same_image_and_gradients():
    results = []
    for device in ("cpu", "cuda"):
        looks = torch.tensor(random_looks(np.random.default_rng(0), 500), device=device, requires_grad=True)
        image = planes(render(looks, CAMERA, POSE))
        results.append((image.cpu(), torch.autograd.grad(image.square().sum(), looks)[0].cpu()))
    torch.testing.assert_close(*results)
