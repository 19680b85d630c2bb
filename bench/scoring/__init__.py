"""The metrics. Scoring AP, PSNR and SSIM does not import PyTorch."""
