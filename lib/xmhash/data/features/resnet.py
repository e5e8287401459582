"""The pooled last layer of an ImageNet ResNet-18. Requires the `deep` extra.

The forward pass is written here because timm requires torchvision, a compiled package that must match the
installed PyTorch version, and nothing else needs it.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from xmhash._core.config import is_offline
from xmhash.data.downloads import describe_hub_failure, matches_checksum

MODEL = "timm/resnet18.a1_in1k"
CHECKSUM = "sha256:80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
IMAGENET_MEAN = 0.485, 0.456, 0.406
IMAGENET_STD = 0.229, 0.224, 0.225


@cache
def load_weights() -> dict[str, Any]:
    """Return the network's tensors by name. They are downloaded on first use."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file
    except ImportError:
        raise ValueError("ResNet features need PyTorch: pip install 'xmhash[deep]'") from None
    try:
        path = hf_hub_download(MODEL, "model.safetensors", local_files_only=is_offline())
    except Exception as error:  # The HTTP client's errors share no narrower base class across hub versions.
        raise FileNotFoundError(f"cannot get the weights of {MODEL}: {describe_hub_failure(error)}") from None
    if not matches_checksum(Path(path), CHECKSUM):
        raise ValueError(f"{path} does not have the expected checksum; delete it and try again")
    return load_file(path)


def compute_resnet18_features(rgb: np.ndarray) -> np.ndarray:
    """Return 512 values for an RGB image from `load_square_image`."""
    weights = load_weights()
    import torch
    from torch.nn import functional as F

    def apply_convolution(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        mean, variance, scale, shift = (
            weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(x, mean, variance, scale, shift)

    pixels = (rgb / 255 - IMAGENET_MEAN) / IMAGENET_STD
    x = torch.from_numpy(pixels).float().permute(2, 0, 1)[None]
    x = F.max_pool2d(apply_convolution(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{i}" for stage in (1, 2, 3, 4) for i in (0, 1)):
        downsamples = f"{block}.downsample.0.weight" in weights
        y = apply_convolution(x, f"{block}.conv1", f"{block}.bn1", stride=2 if downsamples else 1).relu()
        shortcut = (
            apply_convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if downsamples else x
        )
        x = (apply_convolution(y, f"{block}.conv2", f"{block}.bn2") + shortcut).relu()
    return x.mean(dim=(0, 2, 3)).numpy()
