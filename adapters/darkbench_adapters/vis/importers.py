"""Loading the authors' checkpoints and transformers' Mask2Former into our VIS models, by renaming their tensors."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from darkbench_adapters.weights import pretrained
from darkbench_adapters.weights.checkpoints import Tensors, load_strictly, read

Rules = Sequence[tuple[str, str]]  # regular expressions and their replacements, applied to each key in order

# Prefixes of our keys.
_SWIN = "backbone.trunk.swin."
_VIT = "backbone.trunk."
_PIXEL_DECODER = "sem_seg_head.pixel_decoder."
_QUERY_DECODER = "sem_seg_head.predictor."

_AUTHORS_RULES: Rules = [
    (r"\.static_query\.", ".query_feat."),
    # ResNet
    (r"^backbone\.stem\.", "backbone."),
    *((rf"^backbone\.res{stage + 1}\.", f"backbone.layer{stage}.") for stage in range(1, 5)),
    (r"^(backbone\.(?:layer\d\.\d+\.)?)conv(\d)\.norm\.", r"\1bn\2."),
    (r"\.shortcut\.norm\.", ".downsample.1."),
    (r"\.shortcut\.", ".downsample.0."),
    # ViT
    (r"^backbone\.vit_module\.(cls|mask)_token", _VIT + r"embeddings.\1_token"),
    (r"^backbone\.vit_module\.pos_embed", _VIT + "embeddings.position_embeddings"),
    (r"^backbone\.vit_module\.patch_embed\.proj\.", _VIT + "embeddings.patch_embeddings.projection."),
    (r"^backbone\.vit_module\.norm\.", _VIT + "layernorm."),
    (r"^backbone\.vit_module\.blocks\.", _VIT + "encoder.layer."),
    (r"\.ls(\d)\.gamma", r".layer_scale\1.lambda1"),
    # Swin
    (r"^backbone\.patch_embed\.proj\.", _SWIN + "embeddings.patch_embeddings.projection."),
    (r"^backbone\.patch_embed\.norm\.", _SWIN + "embeddings.norm."),
    (r"^backbone\.layers\.", _SWIN + "encoder.layers."),
    (r"(\.blocks\.\d+)\.norm1\.", r"\1.layernorm_before."),
    (r"(\.blocks\.\d+)\.norm2\.", r"\1.layernorm_after."),
    (r"\.attn\.relative_position_bias_table", ".attention.relative_position_bias.relative_position_bias_table"),
    # Swin and ViT
    (r"\.attn\.proj\.", ".attention.o_proj."),
    (r"\.attn\.qkv\.", ".attention.qkv."),
]
_SWIN_OUTPUT_NORM_RULES: Rules = [
    (rf"^backbone\.norm{stage}\.", f"backbone.trunk.hidden_states_norms.stage{stage + 1}.") for stage in range(4)
]
# Tensors that our models compute instead of storing, or do not use.
_UNUSED = re.compile(r"criterion\.empty_weight$|relative_position_index$|\.swin\.layernorm\.")

_HUB_RULES: Rules = [
    (r"^model\.pixel_level_module\.encoder\.", "backbone.trunk."),
    (r"^model\.pixel_level_module\.decoder\.", _PIXEL_DECODER),
    (r"^model\.transformer_module\.", _QUERY_DECODER),
    (r"^class_predictor\.", _QUERY_DECODER + "class_embed."),
    # The pixel decoder
    (r"pixel_decoder\.input_projections\.", "pixel_decoder.input_proj."),
    (r"pixel_decoder\.(level_embed|encoder)", r"pixel_decoder.transformer.\1"),
    (r"(transformer\.encoder\.layers\.\d+)\.self_attn_layer_norm\.", r"\1.norm1."),
    (r"(transformer\.encoder\.layers\.\d+)\.final_layer_norm\.", r"\1.norm2."),
    (r"(transformer\.encoder\.layers\.\d+)\.fc(\d)\.", r"\1.linear\2."),
    (r"\.(adapter_1|layer_1)\.1\.", r".\1.norm."),
    (r"\.(adapter_1|layer_1)\.0\.", r".\1."),
    (r"\.mask_projection\.", ".mask_features."),
    # The query decoder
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
# The parts that a starting checkpoint may lack: the ELVIS head, DVIS++'s re-identification head, and GenVIS's memory.
_NEW_PARTS = re.compile(r"\.enhancer\.|\.reid_embed\.|\.pre_(query|memory)_embed_[kv]\.")


def _rename(tensors: Tensors, rules: Rules) -> Tensors:
    """Return the tensors under the keys that the rules give, without those that our models do not have."""
    renamed = {}
    for key, tensor in tensors.items():
        for pattern, replacement in rules:
            key = re.sub(pattern, replacement, key)
        if not _UNUSED.search(key):
            renamed[key] = tensor
    return renamed


def from_authors(tensors: Tensors) -> Tensors:
    """Return the tensors of a MinVIS, VITA, GenVIS or DVIS++ checkpoint under our keys."""
    rules = list(_AUTHORS_RULES)
    # Only for Swin, because the ViT adapter's output norms have the same names as Swin's.
    if any(key.startswith("backbone.patch_embed.") for key in tensors):
        rules += _SWIN_OUTPUT_NORM_RULES
    renamed = _rename(tensors, rules)
    # Our backbones hold the projections of query, key and value separately.
    fused_keys = [key for key in renamed if ".attention.qkv." in key]
    for key in fused_keys:
        for part, tensor in zip("qkv", renamed.pop(key).chunk(3), strict=False):
            renamed[key.replace("qkv", f"{part}_proj")] = tensor
    return renamed


def from_hub(tensors: Tensors) -> Tensors:
    """Return the tensors of transformers' Mask2Former under our keys."""
    renamed = _rename(tensors, _HUB_RULES)
    # Our query decoder holds the projections of query, key and value in one tensor.
    query_keys = [key for key in renamed if key.startswith(_QUERY_DECODER) and ".q_proj." in key]
    for key in query_keys:
        parts = [renamed.pop(key.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        renamed[key.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    return renamed


def _load_starting_weights(module: nn.Module, tensors: Tensors, source: Path | str) -> None:
    """Load weights to train from. The module keeps its new parts, and its class layers if the classes differ."""
    state = module.state_dict()
    # For example, a checkpoint trained on COCO has 80 classes.
    mismatched_class_layers = {
        key
        for key, tensor in tensors.items()
        if ".class_embed." in key and key in state and tensor.shape != state[key].shape
    }
    usable = {key: tensor for key, tensor in tensors.items() if key not in mismatched_class_layers}
    may_be_missing = mismatched_class_layers | {key for key in state if _NEW_PARTS.search(key)}
    load_strictly(module, usable, source, may_be_missing)


def import_trained(module: nn.Module, file: Path) -> None:
    """Load the authors' checkpoint of this very model. Every tensor must match."""
    load_strictly(module, from_authors(read(file)), file)


def import_starting_weights(module: nn.Module, file: Path) -> None:
    """Load the authors' checkpoint of the model that this one's training starts from."""
    _load_starting_weights(module, from_authors(read(file)), file)


def import_from_hub(module: nn.Module, repository: str) -> None:
    """Load the Mask2Former of a Hugging Face repository as the module's starting weights."""
    from transformers import Mask2FormerForUniversalSegmentation

    pretrained.quiet_transformers()
    model = Mask2FormerForUniversalSegmentation.from_pretrained(pretrained.hub_folder(repository))
    _load_starting_weights(module, from_hub(model.state_dict()), repository)
