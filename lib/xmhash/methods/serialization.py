"""Model files: NumPy's .npz, with a JSON header and no pickle. docs/models.md gives the format."""

import dataclasses
import json
import os
import zipfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from xmhash._core.atomic_io import replace_atomically
from xmhash._core.npz import LazyArrays, open_npz
from xmhash.methods.specs import METHODS, get_method_name
from xmhash.methods.steps import Step, get_step_class

FORMAT, VERSION = "xmhash-model", 2
REQUIRED_ATTRIBUTES = "functions_", "widths_", "codes_", "extractors_", "feature_names_", "training_record_"


def write_model(model: Any, path: str | os.PathLike[str], extractors: dict[str, Any] | None = None) -> None:
    """Write a fitted `Hasher`'s parameters and its attributes that end in an underscore."""
    parameters = model.get_params(deep=False)
    if not isinstance(parameters.get("random_state", 0), int | np.integer):
        parameters["random_state"] = None  # fitting has advanced a generator's state
    state = {name: value for name, value in vars(model).items() if name.endswith("_")}
    if extractors is not None:
        state["extractors_"] = dict(extractors)
    arrays: dict[str, Any] = {}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "method": get_method_name(type(model)),
        "parameters": _serialize_value(_rename_keys(parameters, model.stored_names), arrays),
        "state": _serialize_value(_rename_keys(state, model.stored_names), arrays),
    }
    with replace_atomically(Path(path).expanduser()) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_model(path: str | os.PathLike[str]) -> Any:
    """Return the `Hasher` that a model file holds."""
    arrays: LazyArrays = {
        name: cache(read) for name, read in open_npz(Path(path).expanduser(), False).items()
    }
    header = _read_header(arrays)
    if header is None:
        found = ", ".join(list(arrays)[:12]) or "nothing"
        raise ValueError(f"{path} is not an xmhash model; it holds {found}")
    try:
        if header["version"] > VERSION:
            raise ValueError(
                f"{path} has model format version {header['version']}, newer than the {VERSION} that this "
                "xmhash reads; upgrade xmhash"
            )
        if header["method"] not in METHODS:
            raise ValueError(
                f"{path} holds the unknown method {header['method']!r}; if it is your own, call xm.register "
                "before loading it"
            )
        method_class: Any = METHODS[header["method"]].load_class()
        current_names = _invert_mapping(method_class.stored_names)
        parameters = _rename_keys(_deserialize_value(header["parameters"], arrays), current_names)
        state = _rename_keys(_deserialize_value(header["state"], arrays), current_names)
        if header["version"] == 1:
            _migrate_version_1(state)
        if missing := [name for name in REQUIRED_ATTRIBUTES if name not in state]:
            raise ValueError(f"the model in {path} is damaged: it lacks {', '.join(missing)}")
        model = method_class(**parameters)
        vars(model).update(state)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"the model in {path} is damaged: {error!r}") from None
    return model


def is_model_file(path: Path) -> bool:
    """Whether a file is a model, of any format version."""
    return zipfile.is_zipfile(path) and _read_header(open_npz(path)) is not None


def _migrate_version_1(state: dict[str, Any]) -> None:
    """Version 1 names features only in vocabularies, and identifies rows by a digest of a sample."""
    state["training_record_"] = {"sample_digests": state.pop("digests_", {})}
    state["feature_names_"] = {
        view: [str(word) for word in extractor["vocabulary"]]
        for view, extractor in state.get("extractors_", {}).items()
        if "vocabulary" in extractor and "axes" not in extractor
    }


def _read_header(arrays: LazyArrays) -> dict[str, Any] | None:
    try:
        header = json.loads(arrays["header"]().tobytes())
        return header if header["format"] == FORMAT else None
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        return None


def _rename_keys(values: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    return {new_names.get(name, name): value for name, value in values.items()}


def _invert_mapping(mapping: Mapping[str, str]) -> dict[str, str]:
    return {value: key for key, value in mapping.items()}


def _serialize_value(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a value as JSON, moving its arrays into `arrays`."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Step) and dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        fields = _rename_keys(fields, value._stored_names)
        return {"step": value._tag, "fields": _serialize_value(fields, arrays)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: _serialize_value(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple):
        return {"tuple": _serialize_value(list(value), arrays)}
    if isinstance(value, list):
        return [_serialize_value(item, arrays) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        "a model file holds arrays, steps, numbers, text, lists, tuples and dicts with text keys, "
        f"not this {type(value).__name__}"
    )


def _deserialize_value(value: Any, arrays: LazyArrays) -> Any:
    if isinstance(value, list):
        return [_deserialize_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]()
    if "tuple" in value:
        return tuple(_deserialize_value(value["tuple"], arrays))
    if "step" in value:
        step_class = get_step_class(value["step"])
        fields = _deserialize_value(value["fields"], arrays)
        return step_class(**_rename_keys(fields, _invert_mapping(step_class._stored_names)))
    return {key: _deserialize_value(item, arrays) for key, item in value["dict"].items()}
