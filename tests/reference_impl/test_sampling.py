import pytest
import torch

from darkbench_reference.sampling import weighted_samples, with_grid_sample


@pytest.mark.parametrize(
    ("shapes", "queries", "groups", "channels", "points"),
    [
        (((3, 5), (1, 7), (6, 4)), 50, 3, 8, 2),
        (((1, 1),), 1, 1, 1, 1),
        (((9, 4),), 1300, 2, 5, 1),  # several blocks and a part of one, with channels that fill no vector
        (((2, 3), (5, 5)), 13, 16, 24, 4),
    ],
)
def test_compiled_sampling_has_the_values_and_gradients_of_grid_sample(shapes, queries, groups, channels, points):
    torch.manual_seed(0)
    values = torch.randn(3, sum(h * w for h, w in shapes), groups, channels, requires_grad=True)
    weights = torch.rand(3, queries, groups, len(shapes), points, requires_grad=True)
    positions = (torch.rand(*weights.shape, 2) * 12 - 3).requires_grad_()
    upstream = torch.randn(3, queries, groups, channels)
    outputs = [sample(values, shapes, positions, weights) for sample in (weighted_samples, with_grid_sample)]
    ours, theirs = ((out, *torch.autograd.grad(out, (values, positions, weights), upstream)) for out in outputs)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("wild", [1e9, -1e9, 3e38, torch.inf, -torch.inf, torch.nan])
def test_a_wild_position_touches_no_other_sample(wild):
    values, positions = torch.ones(3, 12, 2, 8, requires_grad=True), torch.ones(3, 40, 2, 1, 1, 2)
    positions[1] = wild
    out = weighted_samples(values, ((3, 4),), positions, torch.ones(3, 40, 2, 1, 1))
    out.sum().backward()
    assert (out[::2] == 1).all() and values.grad[::2].sum() == 2 * 40 * 2 * 8
    assert (out[1] == 0).all() or not positions.isfinite().all()
