"""The authors' and the hub's names for a VIS model's tensors, translated into ours."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from darkbench_adapters.weights import pretrained
from darkbench_adapters.weights.checkpoints import Tensors, load_strictly, read

Rules = Sequence[tuple[str, str]]

_SWIN, _VIT = "backbone.trunk.swin.", "backbone.trunk."
_AUTHORS: Rules = [
    (r"\.static_query\.", ".query_feat."),
    (r"^backbone\.stem\.", "backbone."),
    *((rf"^backbone\.res{stage + 1}\.", f"backbone.layer{stage}.") for stage in range(1, 5)),
    (r"^(backbone\.(?:layer\d\.\d+\.)?)conv(\d)\.norm\.", r"\1bn\2."),
    (r"\.shortcut\.norm\.", ".downsample.1."),
    (r"\.shortcut\.", ".downsample.0."),
    (r"^backbone\.vit_module\.(cls|mask)_token", _VIT + r"embeddings.\1_token"),
    (r"^backbone\.vit_module\.pos_embed", _VIT + "embeddings.position_embeddings"),
    (r"^backbone\.vit_module\.patch_embed\.proj\.", _VIT + "embeddings.patch_embeddings.projection."),
    (r"^backbone\.vit_module\.norm\.", _VIT + "layernorm."),
    (r"^backbone\.vit_module\.blocks\.", _VIT + "encoder.layer."),
    (r"\.ls(\d)\.gamma", r".layer_scale\1.lambda1"),
    (r"^backbone\.patch_embed\.proj\.", _SWIN + "embeddings.patch_embeddings.projection."),
    (r"^backbone\.patch_embed\.norm\.", _SWIN + "embeddings.norm."),
    (r"^backbone\.layers\.", _SWIN + "encoder.layers."),
    (r"(\.blocks\.\d+)\.norm1\.", r"\1.layernorm_before."),
    (r"(\.blocks\.\d+)\.norm2\.", r"\1.layernorm_after."),
    (r"\.attn\.relative_position_bias_table", ".attention.relative_position_bias.relative_position_bias_table"),
    (r"\.attn\.proj\.", ".attention.o_proj."),
    (r"\.attn\.qkv\.", ".attention.qkv."),
]
_SWIN_OUTPUT_NORMS: Rules = [
    (rf"^backbone\.norm{k}\.", f"backbone.trunk.hidden_states_norms.stage{k + 1}.") for k in range(4)
]
_UNUSED = re.compile(r"criterion\.empty_weight$|relative_position_index$|\.swin\.layernorm\.")

_PIXELS, _QUERIES = "sem_seg_head.pixel_decoder.", "sem_seg_head.predictor."
_HUB: Rules = [
    (r"^model\.pixel_level_module\.encoder\.", "backbone.trunk."),
    (r"^model\.pixel_level_module\.decoder\.", _PIXELS),
    (r"^model\.transformer_module\.", _QUERIES),
    (r"^class_predictor\.", _QUERIES + "class_embed."),
    (r"pixel_decoder\.input_projections\.", "pixel_decoder.input_proj."),
    (r"pixel_decoder\.(level_embed|encoder)", r"pixel_decoder.transformer.\1"),
    (r"(transformer\.encoder\.layers\.\d+)\.self_attn_layer_norm\.", r"\1.norm1."),
    (r"(transformer\.encoder\.layers\.\d+)\.final_layer_norm\.", r"\1.norm2."),
    (r"(transformer\.encoder\.layers\.\d+)\.fc(\d)\.", r"\1.linear\2."),
    (r"\.(adapter_1|layer_1)\.1\.", r".\1.norm."),
    (r"\.(adapter_1|layer_1)\.0\.", r".\1."),
    (r"\.mask_projection\.", ".mask_features."),
    (r"\.queries_features\.", ".query_feat."),
    (r"\.queries_embedder\.", ".query_embed."),
    (r"\.decoder\.layers\.(\d+)\.cross_attn\.", r".transformer_cross_attention_layers.\1.multihead_attn."),
    (r"\.decoder\.layers\.(\d+)\.cross_attn_layer_norm\.", r".transformer_cross_attention_layers.\1.norm."),
    (r"\.decoder\.layers\.(\d+)\.self_attn\.", r".transformer_self_attention_layers.\1.self_attn."),
    (r"\.decoder\.layers\.(\d+)\.self_attn_layer_norm\.", r".transformer_self_attention_layers.\1.norm."),
    (r"\.decoder\.layers\.(\d+)\.fc(\d)\.", r".transformer_ffn_layers.\1.linear\2."),
    (r"\.decoder\.layers\.(\d+)\.final_layer_norm\.", r".transformer_ffn_layers.\1.norm."),
    (r"\.decoder\.layernorm\.", ".decoder_norm."),
    (r"\.decoder\.mask_predictor\.mask_embedder\.(\d)\.0\.", r".mask_embed.layers.\1."),
]
# The parts that a starting checkpoint may lack.
_NEW_PARTS = re.compile(r"\.enhancer\.|\.reid_embed\.|\.pre_(query|memory)_embed_[kv]\.")


def _renamed(tensors: Tensors, rules: Rules) -> Tensors:
    renamed = {}
    for key, value in tensors.items():
        for pattern, replacement in rules:
            key = re.sub(pattern, replacement, key)
        if not _UNUSED.search(key):
            renamed[key] = value
    return renamed


def from_authors(tensors: Tensors) -> Tensors:
    # The ViT adapter's own output norms have the same names as Swin's.
    is_swin = any(key.startswith("backbone.patch_embed.") for key in tensors)
    ours = _renamed(tensors, [*_AUTHORS, *(_SWIN_OUTPUT_NORMS if is_swin else [])])
    for key in [key for key in ours if ".attention.qkv." in key]:
        ours |= {
            key.replace("qkv", f"{part}_proj"): value
            for part, value in zip("qkv", ours.pop(key).chunk(3), strict=False)
        }
    return ours


def from_hub(tensors: Tensors) -> Tensors:
    ours = _renamed(tensors, _HUB)
    for key in [key for key in ours if key.startswith(_QUERIES) and ".q_proj." in key]:
        ours[key.replace("q_proj.", "in_proj_")] = torch.cat(
            [ours.pop(key.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        )
    return ours


def _load_start(module: nn.Module, tensors: Tensors, source: Path | str) -> None:
    """A start trained on other classes, such as COCO's 80, gets new class layers."""
    own = module.state_dict()
    replaced = {
        key for key, value in tensors.items() if ".class_embed." in key and key in own and value.shape != own[key].shape
    }
    new = replaced | {key for key in own if _NEW_PARTS.search(key)}
    load_strictly(module, {key: value for key, value in tensors.items() if key not in replaced}, source, new)


def import_authors(module: nn.Module, file: Path, *, whole: bool) -> None:
    (load_strictly if whole else _load_start)(module, from_authors(read(file)), file)


def import_from_hub(module: nn.Module, repository: str) -> None:
    from transformers import Mask2FormerForUniversalSegmentation

    pretrained.quiet_transformers()
    model = Mask2FormerForUniversalSegmentation.from_pretrained(pretrained.hub_folder(repository))
    _load_start(module, from_hub(model.state_dict()), repository)
