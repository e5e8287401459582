"""CLIP vectors of images and free text. Computing them requires the `deep` extra."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xmhash._core.config import is_offline
from xmhash.data.downloads import describe_hub_failure

DEFAULT_MODEL = "laion/CLIP-ViT-B-32-laion2B-s34B-b79K"
MODEL_FILE_PATTERNS = ["*.json", "merges.txt", "model*.safetensors"]
CLIP_MEAN = 0.48145466, 0.4578275, 0.40821073
CLIP_STD = 0.26862954, 0.26130258, 0.27577711


class ClipModel(NamedTuple):
    """A frozen network, its preprocessing, and the SHA-256 of its two projection matrices."""

    network: Any
    tokenizer: Any
    pixel_mean: np.ndarray
    pixel_std: np.ndarray
    checksum: str


def normalize_rows(X: np.ndarray) -> np.ndarray:
    """Return `X` as float32, with every nonzero row scaled to unit length."""
    X = np.asarray(X, np.float32)
    norms = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(norms > 0, norms, np.float32(1))


def build_clip_specs(model: str | os.PathLike[str] = DEFAULT_MODEL) -> dict[str, dict[str, Any]]:
    """Return the image and text extractors of a Hugging Face model id or a local directory."""
    directory = Path(model).expanduser()
    location = str(directory.resolve()) if directory.is_dir() else os.fspath(model)
    fields = {"model": location, "checksum": load_clip_model(location).checksum}
    return {"image": {"kind": "clip", **fields}, "text": {"kind": "clip_text", **fields}}


def find_model_directory(model: str) -> Path:
    """Return the directory of a model's files. Those of a model id are downloaded on first use."""
    from huggingface_hub import snapshot_download

    if Path(model).is_dir():
        return Path(model)
    if os.path.isabs(model) or model.startswith((".", "~")) or model.count("/") > 1:
        raise FileNotFoundError(f"there is no CLIP model directory at {model}")
    try:
        return Path(
            snapshot_download(model, allow_patterns=MODEL_FILE_PATTERNS, local_files_only=is_offline())
        )
    except Exception as error:  # The HTTP client's errors share no narrower base class across hub versions.
        raise FileNotFoundError(
            f"{model} is not a directory, and its weights are unavailable: {describe_hub_failure(error)}"
        ) from None


@lru_cache(maxsize=1)
def load_clip_model(model: str) -> ClipModel:
    """Load a model from safetensors files, without running any code that comes with it."""
    try:
        import torch
        import transformers
    except ImportError:
        raise ValueError("CLIP features need PyTorch and transformers: pip install 'xmhash[deep]'") from None
    directory = find_model_directory(model)
    if not any(directory.glob("model*.safetensors")):
        raise FileNotFoundError(
            f"{directory} has no model.safetensors; weights in pickle files, such as pytorch_model.bin, are "
            "not loaded, and an interrupted download must be repeated"
        )
    try:
        model_type = _read_json(directory / "config.json").get("model_type")
        if model_type != "clip":
            raise ValueError(f"its config.json has model_type {model_type!r}; expected 'clip'")
        loaded: Any = transformers.CLIPModel.from_pretrained(
            directory,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation="sdpa",  # Otherwise config.json could name a kernel to download and run.
            output_loading_info=True,
        )
        network, loading_info = loaded
        if missing := loading_info["missing_keys"]:
            raise ValueError(f"its weights lack {len(missing)} tensors, such as {min(missing)}")
        tokenizer = transformers.CLIPTokenizer.from_pretrained(directory)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer.json, or vocab.json and merges.txt")
        preprocessing = _read_json(directory / "preprocessor_config.json")
    except Exception as error:  # transformers, tokenizers and safetensors raise unrelated error classes.
        raise ValueError(f"cannot load the CLIP model {model}: {error}") from error
    projections = network.visual_projection.weight, network.text_projection.weight
    return ClipModel(
        network.eval(),
        tokenizer,
        np.array(preprocessing.get("image_mean", CLIP_MEAN), np.float32),
        np.array(preprocessing.get("image_std", CLIP_STD), np.float32),
        hashlib.sha256(b"".join(weight.detach().numpy().tobytes() for weight in projections)).hexdigest(),
    )


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _load_spec_model(spec: Mapping[str, Any]) -> ClipModel:
    location = spec.get("model", DEFAULT_MODEL)
    model = load_clip_model(location)
    if spec.get("checksum", model.checksum) != model.checksum:
        raise ValueError(
            f"the CLIP model {location} has other weights than when the data set was built; restore them, "
            "or build the data set and fit the model again"
        )
    return model


def compute_clip_image_features(spec: Mapping[str, Any], images: Sequence[Any]) -> np.ndarray:
    """Return the unit-length vectors of one batch of image files or PIL images."""
    model = _load_spec_model(spec)
    import torch
    from PIL import Image

    from xmhash.data.features.image import load_square_image

    side = model.network.config.vision_config.image_size
    squares = []
    for image in images:
        if "crop_side" in spec:
            image = Image.fromarray(load_square_image(image, "RGB", spec["crop_side"]).astype(np.uint8))
        squares.append(load_square_image(image, "RGB", side, Image.Resampling.BICUBIC))
    pixels = (np.stack(squares) / 255 - model.pixel_mean) / model.pixel_std
    with torch.inference_mode():
        output = model.network.vision_model(pixel_values=torch.from_numpy(pixels).permute(0, 3, 1, 2))
        return normalize_rows(model.network.visual_projection(output.pooler_output).numpy())


def compute_clip_text_features(spec: Mapping[str, Any], texts: Sequence[str]) -> np.ndarray:
    """Return the unit-length vectors of one batch of texts, truncated to the model's context length."""
    model = _load_spec_model(spec)
    import torch

    max_length = model.network.config.text_config.max_position_embeddings
    tokens = model.tokenizer(
        list(texts), padding=True, truncation=True, max_length=max_length, return_tensors="pt"
    )
    with torch.inference_mode():
        output = model.network.text_model(input_ids=tokens.input_ids, attention_mask=tokens.attention_mask)
        return normalize_rows(model.network.text_projection(output.pooler_output).numpy())


def find_truncated_text(spec: Mapping[str, Any], text: str) -> str:
    """Return the end of `text` that exceeds the model's context length; usually an empty string."""
    model = _load_spec_model(spec)
    token_limit = model.network.config.text_config.max_position_embeddings - 2  # Start and end tokens.
    tokens = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    offsets = tokens["offset_mapping"]
    return text[offsets[token_limit][0] :] if len(offsets) > token_limit else ""
