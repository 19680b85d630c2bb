import pytest
import torch
from torchvision.ops import deform_conv2d

from darkbench_reference.sdsd.alignment import DeformableConv
from darkbench_reference.sdsd.network import SdsdNet, enhance, losses


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_deformable_convolution_is_torchvisions():
    layer = DeformableConv(16, groups=2)
    x, guide = torch.randn(2, 2, 16, 9, 11)
    torch.testing.assert_close(layer(x, guide), torch.conv2d(x, layer.weight, padding=1) / 2, atol=1e-5, rtol=0)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.15)
    offsets, mask = layer.conv_offset_mask(guide).split([36, 18], dim=1)
    expected = deform_conv2d(x, offsets, layer.weight, layer.bias, padding=1, mask=mask.sigmoid())
    torch.testing.assert_close(layer(x, guide), expected, atol=1e-4, rtol=0)


def test_published_size_has_the_published_tensors_and_runs():
    network = SdsdNet()
    assert (len(network.state_dict()), sum(p.numel() for p in network.parameters())) == (196, 4_446_630)
    sum(losses(network, torch.rand(1, 5, 3, 32, 32) / 10, torch.rand(1, 3, 32, 32)).values()).backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())
    assert enhance(network, torch.rand(1, 5, 3, 21, 35)).shape == (1, 3, 21, 35)


def test_one_frame_stands_for_five_copies():
    network, still = SdsdNet(8, 2, 1, 1, 4), torch.rand(2, 1, 3, 32, 48) / 5
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    torch.testing.assert_close(network(still).denoised, network(still.expand(-1, 5, -1, -1, -1)).denoised)


def test_loss_is_the_authors_formula():
    network, clips, truth = (SdsdNet(8, 2, 1, 1, 4), torch.rand(2, 5, 3, 16, 16) / 5 + 0.2, torch.rand(2, 3, 16, 16))
    x = clips[:, 2]
    first, second = network(clips), network(2 * clips - clips.mean((3, 4), keepdim=True))

    def c(u, v):
        return torch.sqrt((u - v) ** 2 + 1e-6).sum()

    target = x / (truth + 0.0001)
    lit = (first.illumination - target).abs().sum() + (second.illumination - target).abs().sum()
    expected = 0.5 * (c(first.result, truth) + c(second.result, truth)) + 0.25 * lit + c(second.denoised, x)
    torch.testing.assert_close(sum(losses(network, clips, truth).values()), expected, rtol=1e-5, atol=0)
