"""Random checkpoints with the keys of the published enhancers' files, and each network as a formula on those keys."""

import torch
from torch.nn import functional as F

# For each part of a RUAS cell: its kernel's size, its dilation, and whether it adds its input. Others are the identity.
LIGHT_CELL = {"c1_r": (1, 1, 1), "c2_d": (3, 2, 1), "c2_r": (3, 1, 0), "c3_d": (3, 1, 0), "c4": (3, 1, 0)}
NOISE_CELL = {"c1_d": (1, 1, 1), "c1_r": (1, 1, 1), "c2_d": (3, 2, 1), "c3_d": (1, 1, 1), "c3_r": (1, 1, 1)}
CURVE_INPUTS = (3, 32, 32, 32, 64, 64, 64)


def _kernels(name):
    """The shape of each convolution's kernel."""
    shapes = {}
    if name.startswith("zero-dce"):
        for number, inputs in enumerate(CURVE_INPUTS, start=1):
            if name == "zero-dce":
                shapes[f"e_conv{number}"] = (24 if number == 7 else 32, inputs, 3, 3)
            else:
                shapes[f"e_conv{number}.depth_conv"] = (inputs, 1, 3, 3)
                shapes[f"e_conv{number}.point_conv"] = (3 if number == 7 else 32, inputs, 1, 1)
    elif name.startswith("sci"):
        layers = ("enhance.in_conv.0", "enhance.conv.0", "enhance.blocks.0.0", "enhance.out_conv.0", "calibrate.a")
        shapes = dict.fromkeys(layers, (3, 3, 3, 3))
    else:
        shapes = {"denoise_net.stem": (6, 3, 3, 3), "denoise_net.activate.0": (3, 6, 3, 3)}
        for k in range(3):
            cells = ((f"enhance_net.iems.{k}.cell", 3, LIGHT_CELL), (f"denoise_net.nrms.{k}", 6, NOISE_CELL))
            for cell, width, parts in cells:
                shapes[f"{cell}.c5"] = (width, 4 * width, 1, 1)
                shapes |= {f"{cell}.{part}.op": (width, width, size, size) for part, (size, _, _) in parts.items()}
    return shapes


def checkpoint(name, seed=0):
    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for layer, shape in _kernels(name).items():
        kernel = torch.randn(shape, generator=generator)
        spread = 0.3 if name.startswith("ruas") else 1  # so that few pixels are clipped
        tensors[f"{layer}.weight"] = spread * kernel / kernel[0].numel() ** 0.5
        tensors[f"{layer}.bias"] = torch.randn(shape[0], generator=generator) / 20
    if name.startswith("sci"):
        for part in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"enhance.conv.1.{part}"] = torch.rand(3, generator=generator) / 2 + 0.1
    return tensors


def _conv(w, layer, x, dilation=1):
    kernel = w[f"{layer}.weight"]
    groups = x.shape[1] // kernel.shape[1]
    return F.conv2d(x, kernel, w[f"{layer}.bias"], padding="same", dilation=dilation, groups=groups)


def _curve_maps(layer, x):
    h = {0: x}
    for n in range(1, 8):
        total = layer(f"e_conv{n}", h[n - 1] if n < 5 else torch.cat([h[8 - n], h[n - 1]], 1))
        h[n] = total.relu() if n < 7 else total.tanh()
    return h[7]


def zero_dce(w, x):
    maps = _curve_maps(lambda name, h: _conv(w, name, h), x)
    for step in range(8):
        x = x + maps[:, 3 * step : 3 * step + 3] * (x * x - x)
    return x


def zero_dce_plus_plus(w, x):
    """For sides that are multiples of 12. Bilinear shrinking then reads the middle four pixels of each block."""
    small = sum(x[..., row::12, column::12] for row in (5, 6) for column in (5, 6)) / 4
    curve = _curve_maps(lambda name, h: _conv(w, f"{name}.point_conv", _conv(w, f"{name}.depth_conv", h)), small)
    curve = torch.nn.UpsamplingBilinear2d(scale_factor=12)(curve)
    for _ in range(8):
        x = x + curve * (x * x - x)
    return x


def sci(w, x):
    scale, shift, mean, variance = (
        w[f"enhance.conv.1.{part}"].view(3, 1, 1) for part in ("weight", "bias", "running_mean", "running_var")
    )
    f = _conv(w, "enhance.in_conv.0", x).relu()
    g = f + ((_conv(w, "enhance.conv.0", f) - mean) / (variance + 1e-5).sqrt() * scale + shift).relu()
    return x / (x + _conv(w, "enhance.out_conv.0", g).sigmoid()).clamp(0.0001, 1)


def _cell(w, cell, parts, r):
    def part(name, x):
        if name not in parts:
            return x
        _, dilation, adds = parts[name]
        return _conv(w, f"{cell}.{name}.op", x, dilation) + adds * x

    def phi(x):
        return torch.maximum(x, 0.05 * x)

    d = []
    for j in (1, 2, 3):
        d.append(phi(part(f"c{j}_d", r)))
        r = phi(part(f"c{j}_r", r) + r)
    return _conv(w, f"{cell}.c5", torch.cat([*d, phi(part("c4", r))], 1))


def ruas_without_denoiser(w, x):
    def m(image):
        p = F.pad(image, (0, 1, 0, 1))
        return torch.stack([image, p[..., :-1, 1:], p[..., 1:, :-1], p[..., 1:, 1:]]).amax(0)

    u = None
    for k in range(3):
        fed = m(x) if k == 0 else m(u) - (u - x) / 2
        u = (x / _cell(w, f"enhance_net.iems.{k}.cell", LIGHT_CELL, fed).sigmoid().clamp(0.001, 1)).clamp(0, 1)
    return u


def ruas(w, x):
    u = ruas_without_denoiser(w, x)
    noise = _conv(w, "denoise_net.stem", u)
    for k in range(3):
        noise = _cell(w, f"denoise_net.nrms.{k}", NOISE_CELL, noise)
    return u - _conv(w, "denoise_net.activate.0", noise)
