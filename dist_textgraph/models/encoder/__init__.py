"""Pretrained text encoders, shared by DeGraph-Net and the blend."""
