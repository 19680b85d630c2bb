"""The sizes of a VIS model. This module does not import PyTorch."""

from msgspec import Struct


class Architecture(Struct, frozen=True):
    """The hyperparameters of the segmenter and of every tracker. The defaults are the published ones."""

    backbone: str = "resnet50"
    width: int = 256  # channels of a query and of the mask features
    heads: int = 8  # of every attention layer outside the backbone
    norm_groups: int = 32  # of the pixel decoder's group norms
    encoder_layers: int = 6  # of the pixel decoder
    encoder_hidden: int = 1024  # feed-forward width in the pixel decoder
    decoder_layers: int = 9  # of the query decoder
    hidden: int = 2048  # feed-forward width in the query decoder and the trackers
    queries: int = 100  # for each frame
    points: int = 12544  # at which the losses and the matcher sample each mask
    # The ELVIS head has six layers in the released code and ten in the paper (Sec. 3.3.1).
    enhancer_layers: int = 6
    # GenVIS
    video_queries: int = 100
    object_encoder_layers: int = 6
    object_decoder_layers: int = 3
    frame_query_layers: int = 3  # how many of the segmenter's last layers supply frame queries in training
    # DVIS++
    tracker_layers: int = 6
    refiner_layers: int = 6
    tracker_noise: float = 0.8  # the probability that a frame's initial queries are mixed at random in training
    activation_checkpointing: bool = False
