"""Load images, and compute their GIST descriptors and edge histograms."""

import os
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from scipy import fft

SIDE = 128
MAX_PIXELS = 120_000_000
EDGE_THRESHOLD = 11
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF"]


def load_square_image(
    item: Any, mode: str, side: int = SIDE, resampling: Image.Resampling = Image.Resampling.BILINEAR
) -> np.ndarray:
    """Return the center square of an image or image file: resized, upright, on white, in mode L or RGB."""
    if isinstance(item, Image.Image):
        return _crop_center_square(item, mode, side, resampling)
    if not isinstance(item, str | os.PathLike):
        raise ValueError(f"an image must be a path or a PIL image, not {type(item).__name__}")
    Image.init()
    try:
        with Image.open(item, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            return _crop_center_square(image, mode, side, resampling)
    except FileNotFoundError:
        raise FileNotFoundError(f"there is no image at {item}") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {item}: {error}") from None


def _crop_center_square(
    image: Image.Image, mode: str, output_side: int, resampling: Image.Resampling
) -> np.ndarray:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise ValueError(f"it has {image.width:,}×{image.height:,} pixels; the limit is {MAX_PIXELS:,}")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow would clip 16- and 32-bit values to 255 rather than scale them.
        grey = np.asarray(image, float)
        white = 65535 if image.mode.startswith("I;16") else grey.max() or 1
        image = Image.fromarray(np.round(grey * 255 / white).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    image = image.convert(mode).crop((left, top, left + side, top + side))
    return np.asarray(image.resize((output_side, output_side), resampling), np.float32)


def _average_over_grid(maps: np.ndarray) -> np.ndarray:
    """Average (k, side, side) maps over a 4×4 grid."""
    k, side, _ = maps.shape
    return maps.reshape(k, 4, side // 4, 4, side // 4).mean(axis=(2, 4))


@cache
def _build_gist_filters() -> tuple[np.ndarray, np.ndarray]:
    """Return GIST's low-pass filter and its 4 scales × 8 orientations, in the frequency domain."""
    cycles = fft.fftfreq(SIDE + 10) * (SIDE + 10)
    low_pass = np.exp(-(cycles[:, None] ** 2 + cycles**2) * np.log(2) / 16)
    f = fft.fftfreq(SIDE + 32)
    rho, angle = np.hypot(f[:, None], f), np.arctan2(f[:, None], f)
    deltas = [(angle + np.pi * o / 8 + np.pi) % (2 * np.pi) - np.pi for o in range(8)]
    bank = [
        np.exp(-3.5 * (rho / (0.3 / 1.85**s) - 1) ** 2 - 2 * np.pi * delta**2)
        for s in range(4)
        for delta in deltas
    ]
    # Flush the tails to zero: subnormal numbers make the transforms several times slower.
    return low_pass, np.where(np.array(bank) > 1e-12, bank, 0).astype(np.float32)


def compute_gist(grey: np.ndarray) -> np.ndarray:
    """Return the 512 GIST values (Oliva and Torralba 2001) of a grey image from `load_square_image`."""
    low_pass, bank = _build_gist_filters()
    x = (grey.astype(float) - grey.min()) * 255 / (np.ptp(grey) or 1)
    # Whiten, and normalize the local contrast.
    x = np.pad(np.log1p(x), 5, "symmetric")
    x -= fft.ifft2(fft.fft2(x) * low_pass).real
    x /= 0.2 + np.sqrt(np.abs(fft.ifft2(fft.fft2(x**2) * low_pass)))
    # Apply the Gabor filters.
    x = np.pad(x[5:-5, 5:-5], 16, "symmetric").astype(np.float32)
    responses = fft.ifft2(fft.fft2(x) * bank, overwrite_x=True)
    return _average_over_grid(np.abs(responses[:, 16:-16, 16:-16])).ravel()


def compute_edge_histogram(grey: np.ndarray) -> np.ndarray:
    """Return the 150 shares of five edge types, after MPEG-7, of a grey image from `load_square_image`."""
    x = grey.reshape(SIDE // 2, 2, SIDE // 2, 2).mean(axis=(1, 3))
    # Each 2×2 cell, a b / c d, votes for its strongest edge type.
    a, b, c, d = x[::2, ::2], x[::2, 1::2], x[1::2, ::2], x[1::2, 1::2]
    vertical, horizontal, undirected = a - b + c - d, a + b - c - d, 2 * (a - b - c + d)
    strength = np.abs([vertical, horizontal, 2**0.5 * (a - d), 2**0.5 * (b - c), undirected])
    is_strongest = strength.argmax(axis=0) == np.arange(5)[:, None, None]
    votes = is_strongest & (strength.max(axis=0) >= EDGE_THRESHOLD)
    grid = _average_over_grid(votes).transpose(1, 2, 0)
    quadrants = grid.reshape(2, 2, 2, 2, 5).mean(axis=(1, 3))
    centre = grid[1:3, 1:3].mean(axis=(0, 1))
    parts = grid, grid.mean(axis=(0, 1)), grid.mean(axis=0), grid.mean(axis=1), quadrants, centre
    return np.concatenate([part.ravel() for part in parts])
