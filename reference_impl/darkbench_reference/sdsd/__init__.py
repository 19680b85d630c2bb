"""SDSD-Net (Wang et al., ICCV 2021). Parameter names follow the authors' checkpoints."""
