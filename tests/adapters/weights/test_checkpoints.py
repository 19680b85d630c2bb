"""The importers, on files whose keys and shapes are written out from the authors' model definitions."""

import os
import pickle

import numpy as np
import pytest
import torch
from torchvision.models import resnet18

from darkbench_adapters import registry
from darkbench_adapters.errors import InputError
from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.vis.importers import from_authors
from darkbench_adapters.weights import checkpoints
from tests.support.recipes import recipe_at
from tests.support.trees import picture


def layer(name, *shape, bias=True):
    return {f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {})


def batch_norm(name, width):
    return layer(name, width) | {f"{name}.running_mean": (width,), f"{name}.running_var": (width,)}


def merged(parts):
    return {key: shape for part in parts for key, shape in part.items()}


def under(prefix, keys):
    return {prefix + key: shape for key, shape in keys.items()}


def attention(name, kind, d):
    projections = {f"{name}.{kind}.in_proj_weight": (3 * d, d), f"{name}.{kind}.in_proj_bias": (3 * d,)}
    return projections | layer(f"{name}.{kind}.out_proj", d, d) | layer(f"{name}.norm", d)


def ffn(name, d):
    return layer(f"{name}.linear1", 2048, d) | layer(f"{name}.linear2", d, 2048) | layer(f"{name}.norm", d)


def mlp(name, d, out):
    return merged(layer(f"{name}.layers.{j}", d if j < 2 else out, d) for j in range(3))


def trio(count, d, own="self"):
    blocks = (
        attention(f"transformer_cross_attention_layers.{i}", "multihead_attn", d)
        | attention(f"transformer_{own}_attention_layers.{i}", "self_attn", d)
        | ffn(f"transformer_ffn_layers.{i}", d)
        for i in range(count)
    )
    return merged(blocks) | layer("decoder_norm", d) | mlp("mask_embed", d, 256)


def deformable(name, d, points):
    sizes = {"sampling_offsets": 2 * points, "attention_weights": points, "value_proj": d, "output_proj": d}
    return merged(layer(f"{name}.{part}", size, d) for part, size in sizes.items())


def pixel_decoder(channels, out):
    keys = merged(
        layer(f"input_proj.{i}.0", 256, channels[3 - i], 1, 1) | layer(f"input_proj.{i}.1", 256) for i in range(3)
    )
    for name in (f"transformer.encoder.layers.{i}" for i in range(6)):
        keys |= deformable(f"{name}.self_attn", 256, 96) | layer(f"{name}.norm1", 256) | layer(f"{name}.norm2", 256)
        keys |= layer(f"{name}.linear1", 1024, 256) | layer(f"{name}.linear2", 256, 1024)
    keys |= layer("adapter_1", 256, channels[0], 1, 1, bias=False) | layer("layer_1", 256, 256, 3, 3, bias=False)
    return (
        keys
        | layer("adapter_1.norm", 256)
        | layer("layer_1.norm", 256)
        | layer("mask_features", out, 256, 1, 1)
        | {"transformer.level_embed": (3, 256)}
    )


def r50():
    def conv(name, *shape):
        return layer(name, *shape, bias=False) | batch_norm(f"{name}.norm", shape[0])

    keys, inputs = conv("stem.conv1", 64, 3, 7, 7), 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        keys |= conv(f"res{stage + 2}.0.shortcut", 4 * width, inputs, 1, 1)
        for name in (f"res{stage + 2}.{block}" for block in range(blocks)):
            keys |= (
                conv(f"{name}.conv1", width, inputs, 1, 1)
                | conv(f"{name}.conv2", width, width, 3, 3)
                | conv(f"{name}.conv3", 4 * width, width, 1, 1)
            )
            inputs = 4 * width
    return keys, (256, 512, 1024, 2048)


def transformer_block(name, c):
    norms = layer(f"{name}.norm1", c) | layer(f"{name}.norm2", c)
    return (
        norms
        | layer(f"{name}.attn.qkv", 3 * c, c)
        | layer(f"{name}.attn.proj", c, c)
        | layer(f"{name}.mlp.fc1", 4 * c, c)
        | layer(f"{name}.mlp.fc2", c, 4 * c)
    )


def swinl():
    keys = layer("patch_embed.proj", 192, 3, 4, 4) | layer("patch_embed.norm", 192)
    for stage, blocks in enumerate((2, 2, 18, 2)):
        c = 192 << stage
        for name in (f"layers.{stage}.blocks.{block}" for block in range(blocks)):
            keys |= transformer_block(name, c) | {
                f"{name}.attn.relative_position_bias_table": (529, 6 << stage),
                f"{name}.attn.relative_position_index": (144, 144),
            }
        keys |= layer(f"norm{stage}", c)
        if stage < 3:
            keys |= layer(f"layers.{stage}.downsample.reduction", 2 * c, 4 * c, bias=False) | layer(
                f"layers.{stage}.downsample.norm", 4 * c
            )
    return keys, (192, 384, 768, 1536)


def vitl():
    trunk = {"cls_token": (1, 1, 1024), "mask_token": (1, 1024), "pos_embed": (1, 1370, 1024)} | layer(
        "patch_embed.proj", 1024, 3, 16, 16
    )
    for name in (f"blocks.{i}" for i in range(24)):
        trunk |= transformer_block(name, 1024) | {f"{name}.ls1.gamma": (1024,), f"{name}.ls2.gamma": (1024,)}
    keys = (
        under("vit_module.", trunk | layer("norm", 1024)) | {"level_embed": (3, 1024)} | layer("up", 1024, 1024, 2, 2)
    )
    for name, index, inputs, out in [
        ("stem", 0, 3, 64),
        ("stem", 3, 64, 64),
        ("stem", 6, 64, 64),
        ("conv2", 0, 64, 128),
        ("conv3", 0, 128, 256),
        ("conv4", 0, 256, 256),
    ]:
        keys |= layer(f"spm.{name}.{index}", out, inputs, 3, 3, bias=False) | batch_norm(f"spm.{name}.{index + 1}", out)
    keys |= merged(
        layer(f"spm.fc{k + 1}", 1024, c, 1, 1) | batch_norm(f"norm{k + 1}", 1024)
        for k, c in enumerate((64, 128, 256, 256))
    )
    for name in [
        *(f"interactions.{i}.extractor" for i in range(4)),
        *(f"interactions.3.extra_extractors.{i}" for i in range(2)),
    ]:
        keys |= merged(layer(f"{name}.{norm}_norm", 1024) for norm in ("query", "feat", "ffn")) | deformable(
            f"{name}.attn", 1024, 64
        )
        keys |= (
            layer(f"{name}.ffn.fc1", 256, 1024)
            | layer(f"{name}.ffn.dwconv.dwconv", 256, 1, 3, 3)
            | layer(f"{name}.ffn.fc2", 1024, 256)
        )
    return keys, (1024,) * 4


def authors_keys(method, backbone, classes=40, elvis=False):
    (trunk, channels), queries = (
        {"r50": r50, "swinl": swinl, "vitl": vitl}[backbone](),
        100 if backbone == "r50" else 200,
    )
    embeddings = {
        "static_query.weight": (queries, 256),
        "query_embed.weight": (queries, 256),
        "level_embed.weight": (3, 256),
    }
    keys = (
        under("backbone.", trunk)
        | under("sem_seg_head.pixel_decoder.", pixel_decoder(channels, 256))
        | {"criterion.empty_weight": (classes + 1,)}
    )
    keys |= under("sem_seg_head.predictor.", trio(9, 256) | embeddings | layer("class_embed", classes + 1, 256))
    if elvis:
        keys |= under("sem_seg_head.enhancer.", pixel_decoder(channels, 3))
    if method in ("vita", "genvis"):
        linears = ["input_proj_dec", "sim_embed_frame", "sim_embed_clip"]
        linears += [f"pre_{kind}_embed_{part}" for kind in ("query", "memory") for part in "kv" if method == "genvis"]
        own = trio(3, 256) | merged(layer(name, 256, 256) for name in linears) | layer("class_embed", 41, 256)
        own |= merged(attention(f"enc_self_attn.{i}", "self_attn", 256) | ffn(f"enc_ffn.{i}", 256) for i in range(6))
        own |= {"query_feat.weight": (100, 256), "query_embed.weight": (100, 256), "fq_pos.weight": (queries, 256)}
        keys |= under("vita_module.", own | layer("vita_mask_features", 256, 256, 1, 1)) | {
            "vita_criterion.empty_weight": (41,)
        }
    if method.startswith("dvis"):
        keys |= mlp("sem_seg_head.predictor.reid_embed", 256, 256)
        keys |= under(
            "tracker.",
            trio(6, 512)
            | mlp("ref_proj", 512, 512)
            | layer("class_embed", 41, 1024)
            | layer("mask_feature_proj", 256, 256, 1, 1),
        )
    if method == "dvis-offline":
        own = trio(6, 512, "obj_self") | layer("activation_proj", 1, 512) | layer("class_embed", 41, 512)
        for i in range(6):
            own |= attention(f"transformer_time_self_attention_layers.{i}", "self_attn", 512) | layer(
                f"conv_norms.{i}", 512
            )
            own |= layer(f"conv_short_aggregate_layers.{i}.0", 512, 512, 5) | layer(
                f"conv_short_aggregate_layers.{i}.2", 512, 512, 3
            )
        keys |= under("refiner.", own)
    return keys


def numbered(keys):
    """Each tensor is one value repeated, so that the file stays small and the value tells where it came from."""
    return {key: torch.tensor((number + 1) / 4096).expand(shape) for number, (key, shape) in enumerate(keys.items())}


@pytest.mark.parametrize("name", ["minvis-swinl", "genvis-r50+elvis", "dvis-vitl", "dvis-offline-r50"])
def test_whole_models_load_strictly(name, tmp_path):
    method, _, backbone = name.removesuffix("+elvis").rpartition("-")
    elvis = name.endswith("+elvis")
    tensors = numbered(authors_keys(method, backbone, elvis=elvis))
    torch.save({"model": tensors, "iteration": 9}, tmp_path / "model.pth")
    model = recipe_at(name, "paper").model
    module = model.build(40)
    model.import_weights(module, tmp_path / "model.pth", whole=True)
    used = {
        float(value.flatten()[0])
        for key, value in tensors.items()
        if not key.endswith(("empty_weight", "position_index"))
    }
    assert {float(value.flatten()[0]) for key, value in module.state_dict().items() if "num_batches" not in key} == used


def test_a_fused_projection_splits_as_query_key_value():
    parts = from_authors({"backbone.vit_module.blocks.3.attn.qkv.bias": torch.arange(6)})
    assert {key.split(".")[-2]: value.tolist() for key, value in parts.items()} == {
        "q_proj": [0, 1],
        "k_proj": [2, 3],
        "v_proj": [4, 5],
    }


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_coco_pickle_starts_dvis_with_new_class_layers(tmp_path, protocol):
    arrays = {key: value.numpy().copy() for key, value in numbered(authors_keys("minvis", "r50", classes=80)).items()}
    arrays["backbone.stem.conv1.weight"] = np.asfortranarray(np.random.default_rng(0).random((64, 3, 7, 7), np.float32))
    (tmp_path / "start.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "someone"}, protocol))
    model = recipe_at("dvis-r50+elvis", "paper").steps[0].model
    module = model.build(40)
    model.import_weights(module, tmp_path / "start.pkl", whole=False)
    assert (module.backbone.conv1.weight.detach().numpy() == arrays["backbone.stem.conv1.weight"]).all()


def test_what_does_not_fit_is_named(tmp_path):
    model = recipe_at("genvis-r50", "paper").model
    module, file = model.build(40), tmp_path / "vita.pth"
    vita = numbered(authors_keys("vita", "r50"))
    torch.save({"model": vita}, file)
    model.import_weights(module, file, whole=False)
    with pytest.raises(InputError, match=r"vita\.pth.*8 missing.*pre_query_embed_k"):
        model.import_weights(module, file, whole=True)
    torch.save(vita | {"stray.weight": torch.ones(1), "vita_module.fq_pos.weight": torch.ones(200, 256)}, file)
    with pytest.raises(InputError, match=r"1 left over \(stray\.weight\).*fq_pos\.weight is \(200, 256\)"):
        model.import_weights(module, file, whole=False)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("name", ["bad.pkl", "bad.pth"])
def test_no_code_runs_from_a_checkpoint(name, tmp_path):
    with (tmp_path / name).open("wb") as file:
        (pickle.dump if name.endswith("pkl") else torch.save)({"model": {"w": MakesAFolder()}}, file)
    with pytest.raises(InputError, match="could run code"):
        checkpoints.read(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    (tmp_path / name).write_bytes(b"<html>sign in</html>")
    with pytest.raises(InputError, match=name):
        checkpoints.read(tmp_path / name)


def test_the_authors_vdpnet_has_its_blur_labels_translated(tmp_path):
    tensors = {f"backbone.{key}": value for key, value in resnet18().state_dict().items() if not key.startswith("fc.")}
    shapes = (
        layer("fusion3d.0", 1, 5, 1, bias=False)
        | batch_norm("fusion3d.1", 1)
        | layer("head3d", 6, 512)
        | layer("head2d", 3, 512)
    )
    tensors |= {key: torch.zeros(shape) for key, shape in (shapes | layer("stem2d.0", 64, 3, 7, 7)).items()}
    tensors["head2d.bias"], tensors["head3d.bias"] = (
        torch.tensor([0.2, 0.8, 0.5]).logit(),
        torch.tensor([0.4, 0.5, 0.5, 0.5, 0.5, 0.1]).logit(),
    )
    torch.save({"model_state_dict": tensors, "epoch": 100, "avg_kld": np.float64(0.3)}, tmp_path / "vdpnet.pth")
    model = registry.METHODS["vdpnet"].published(RecipeOptions(ModelSize.PUBLISHED)).model
    module = model.build(0).eval()
    model.import_weights(module, tmp_path / "vdpnet.pth", whole=True)
    profile = model.estimate(module, picture(0)[None])
    expected = {
        "exposure": -1.4,
        "blur_sigma_y": 2.4,
        "blur_sigma_x": 8.1,
        "blur_angle": -np.pi / 8,
        "band_axis": "rows",
    }
    assert {key: profile[key] for key in expected} == pytest.approx(expected, abs=1e-4)


def test_sdsd_loads_from_the_authors_flat_dictionary(tmp_path):
    square = ["conv_first_2", "conv_first_3", *(f"fea_L{k}_conv{j}" for k in (2, 3) for j in (1, 2))]
    square += [
        f"{trunk}.{i}.conv{j}"
        for trunk, n in (("feature_extraction", 5), ("recon_trunk", 10), ("recon_trunk_denoise", 10))
        for i in range(n)
        for j in (1, 2)
    ]
    square += [
        f"pcd_align.{name}" for name in ("L3_offset_conv2", "L2_offset_conv3", "L1_offset_conv3", "cas_offset_conv2")
    ]
    square += [f"tsa_fusion.{name}" for name in ("tAtt_1", "tAtt_2", "sAtt_3", "sAtt_5", "sAtt_L3")] + [
        "HRconv",
        "HRconv_denoise",
    ]
    joined = [
        f"pcd_align.{level}_{name}" for level in ("L1", "L2") for name in ("offset_conv1", "offset_conv2", "fea_conv")
    ]
    joined += ["pcd_align.L3_offset_conv1", "pcd_align.cas_offset_conv1", "tsa_fusion.sAtt_L2"]
    pointwise = {
        "fea_fusion": 320,
        "sAtt_1": 320,
        "sAtt_2": 128,
        "sAtt_4": 64,
        "sAtt_L1": 64,
        "sAtt_add_1": 64,
        "sAtt_add_2": 64,
    }
    keys = (
        layer("conv_first_1", 64, 3, 3, 3)
        | merged(layer(name, 64, 64, 3, 3) for name in square)
        | merged(layer(name, 64, 128, 3, 3) for name in joined)
    )
    keys |= merged(layer(f"tsa_fusion.{name}", 64, inputs, 1, 1) for name, inputs in pointwise.items())
    for name in (f"pcd_align.{level}_dcnpack" for level in ("L1", "L2", "L3", "cas")):
        keys |= layer(name, 64, 64, 3, 3) | layer(f"{name}.conv_offset_mask", 216, 64, 3, 3)
    for suffix in ("", "_denoise"):
        keys |= (
            layer(f"upconv1{suffix}", 256, 64, 3, 3)
            | layer(f"upconv2{suffix}", 256, 64, 3, 3)
            | layer(f"conv_last{suffix}", 3, 64, 3, 3)
        )
    torch.save(numbered(under("module.", keys)), tmp_path / "indoor_G.pth")
    model = recipe_at("sdsd", "paper").model
    module = model.build(0)
    model.import_weights(module, tmp_path / "indoor_G.pth", whole=True)
    assert (module.conv_first_1.weight == 1 / 4096).all()
