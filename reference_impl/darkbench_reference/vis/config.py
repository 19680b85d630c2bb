"""The sizes of a VIS model. The defaults are the published ones. This module does not import PyTorch."""

from msgspec import Struct


class Architecture(Struct, frozen=True):
    backbone: str = "resnet50"
    width: int = 256
    heads: int = 8
    norm_groups: int = 32
    encoder_layers: int = 6
    encoder_hidden: int = 1024
    decoder_layers: int = 9
    hidden: int = 2048
    queries: int = 100
    points: int = 12544  # at which the losses and the matcher read each mask
    # The ELVIS head has six layers in the release and ten in the paper's text.
    enhancer_layers: int = 6
    # GenVIS
    video_queries: int = 100
    object_encoder_layers: int = 6
    object_decoder_layers: int = 3
    frame_query_layers: int = 3
    # DVIS++
    tracker_layers: int = 6
    refiner_layers: int = 6
    tracker_noise: float = 0.8
    activation_checkpointing: bool = False
