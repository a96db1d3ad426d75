"""Trained models as safetensors files. Loading one runs no code and imports nothing by name.

Version 2 of the format:

    metadata  format, format_version, checksum, and as JSON: method, settings, trained_on, tree
    tensors   params.<path>    one for each array, and named in `tree`, which gives their nesting
              vocabulary       the class names, the columns of nodes and edges, and `seen`, as JSON in bytes
              digests.<what>   the digests of `seen`, or of one column's categories, named in `vocabulary`

The vocabulary is a tensor because a header may not exceed 100 MB. Version 1 held categories as text, and had
neither `seen`, the bounds of a column nor the edges' columns.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax.core import FrozenDict

from robustgraph.data.digests import IdDigests
from robustgraph.data.encoding import Column
from robustgraph.errors import InputError
from robustgraph.files import PathLike, replacing
from robustgraph.fingerprints import sha256
from robustgraph.models.layers import Params

FORMAT_VERSION = 2
_FORMAT = "robustgraph model"
_FLOATS = ("bfloat16", "float16", "float32", "float64")

_Tensors = dict[str, np.ndarray]


class SavedModel(NamedTuple):
    """What it takes to predict with a trained model, on its own graph or another with the same features."""

    method: str
    """The method's name in the registry."""
    settings: dict[str, Any]
    """Its hyperparameters. They are stored as JSON, so a tuple comes back as a list."""
    params: Params
    """Arrays nested in dicts (with `str` or `int` keys), lists, tuples and None.
    flax's `FrozenDict` comes back as a dict."""
    class_names: tuple[str, ...]
    columns: tuple[Column, ...]
    """How features are encoded. Categories and ids are saved as digests, and come back as such."""
    trained_on: dict[str, Any]
    """Provenance, such as the data set's name and the seed."""
    seen: IdDigests | None = None
    """The nodes or graphs whose labels the model was trained or selected on. None means unknown."""
    edge_columns: tuple[Column, ...] = ()
    """How the edges' features are encoded, if the model reads any."""

    @property
    def directed(self) -> bool:
        """Whether its training graph was. A file that does not say so is of an undirected graph."""
        return bool(self.trained_on.get("directed"))

    @property
    def weighted(self) -> bool:
        return bool(self.trained_on.get("weighted"))

    @property
    def weight(self) -> str | None:
        """The `weight` with which to read a table for it. A file that does not say so ignores weights."""
        name = self.trained_on.get("weight", "")
        return None if name in (None, "weight") else str(name)


def save_model(path: PathLike, model: SavedModel) -> None:
    """Writes `model` to `path`, atomically."""
    tensors: _Tensors = {}
    tree = _flatten(model.params, "params", tensors)
    vocabulary = {
        "class_names": model.class_names,
        "columns": _put_columns(model.columns, "column", tensors),
        "edge_columns": _put_columns(model.edge_columns, "edge_column", tensors),
        "seen": _put_digests(model.seen, "seen", tensors),
    }
    tensors["vocabulary"] = np.frombuffer(_json("columns", vocabulary).encode(), np.uint8)
    fields = {"method": model.method, "settings": model.settings, "trained_on": model.trained_on}
    metadata = {name: _json(name, value) for name, value in (fields | {"tree": tree}).items()}
    metadata |= {"format": _FORMAT, "format_version": str(FORMAT_VERSION)}
    content = safetensors.numpy.save(tensors, metadata | {"checksum": _checksum(metadata, tensors)})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def load_model(path: PathLike) -> SavedModel:
    """Reads a file that `save_model` wrote, and refuses one that has changed since."""
    metadata, tensors = _read(Path(path))
    if metadata.pop("checksum", None) != _checksum(metadata, tensors):
        raise _damaged(path, "its checksum does not match")
    try:
        vocabulary = json.loads(tensors["vocabulary"].tobytes())
        if int(metadata["format_version"]) == 1:
            vocabulary = _from_version_1(vocabulary)
        return SavedModel(
            method=json.loads(metadata["method"]),
            settings=json.loads(metadata["settings"]),
            params=_unflatten(json.loads(metadata["tree"]), tensors),
            class_names=tuple(vocabulary["class_names"]),
            columns=tuple(_column(tensors, **fields) for fields in vocabulary["columns"]),
            trained_on=json.loads(metadata["trained_on"]),
            seen=_get_digests(vocabulary["seen"], tensors),
            edge_columns=tuple(_column(tensors, **fields) for fields in vocabulary.get("edge_columns", ())),
        )
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise _damaged(path, "its parts do not fit together") from error


def _from_version_1(vocabulary: dict[str, Any]) -> dict[str, Any]:
    """Nothing is lost: the categories stay text until the model is saved again."""
    columns = [column | {"bounds": None} for column in vocabulary["columns"]]
    return vocabulary | {"columns": columns, "seen": None}


def _read(path: Path) -> tuple[dict[str, str], _Tensors]:
    try:
        if not path.is_file():
            found = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {found}. Name the model.safetensors file that training wrote.")
        # Opened here first, since safetensors reports every failure to open as a missing file.
        with path.open("rb"), safetensors.safe_open(path, "numpy") as file:
            metadata = dict(file.metadata() or {})
            _check_format(path, metadata)
            return metadata, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the last two: unknown dtypes
        raise _damaged(path, "it is empty, cut short or not a safetensors file") from error


def _check_format(path: Path, metadata: dict[str, str]) -> None:
    if metadata.get("format") != _FORMAT:
        raise InputError(f"{path} holds tensors, but not a robustgraph model. Name one that training wrote.")
    version = metadata.get("format_version", "")
    if not version.isdecimal():
        raise _damaged(path, "it has no format version")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this robustgraph reads up to {FORMAT_VERSION}. "
            "Upgrade robustgraph."
        )


def _damaged(path: PathLike, reason: str) -> InputError:
    return InputError(f"{path} is not an intact model: {reason}. Copy it again, or train again.")


def _checksum(metadata: dict[str, str], tensors: _Tensors) -> str:
    """Detects damage, not forgery: whoever edits a file can also compute this."""
    layout = {name: (tensor.dtype.name, tensor.shape) for name, tensor in tensors.items()}
    contents = (tensors[name].reshape(-1).view(np.uint8).data for name in sorted(tensors))
    return sha256(json.dumps([metadata, layout], sort_keys=True).encode(), *contents)


def _json(what: str, value: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray | jax.Array):
            return value.tolist()
        raise TypeError(f"found a {type(value).__name__}")

    try:
        return json.dumps(value, default=plain, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot save the model's {what}: {error}. Use values that JSON holds.") from error


def _put_digests(texts: tuple[str, ...] | IdDigests | None, what: str, tensors: _Tensors) -> Any:
    """Moves the digests of `texts` into `tensors`, and returns what it takes to use them."""
    if texts is None:
        return None
    digests = texts if isinstance(texts, IdDigests) else IdDigests.in_order(texts)
    tensors[name := f"digests.{what}"] = np.frombuffer(digests.digests, np.uint8)
    return {"salt": digests.salt.hex(), "rounds": digests.rounds, "tensor": name}


def _put_columns(columns: tuple[Column, ...], what: str, tensors: _Tensors) -> list[dict[str, Any]]:
    return [
        column._asdict() | {"categories": _put_digests(column.categories, f"{what}.{number}", tensors)}
        for number, column in enumerate(columns)
    ]


def _get_digests(entry: dict[str, Any] | None, tensors: _Tensors) -> IdDigests | None:
    if entry is None:
        return None
    return IdDigests(bytes.fromhex(entry["salt"]), entry["rounds"], tensors[entry["tensor"]].tobytes())


def _column(tensors: _Tensors, **stored: Any) -> Column:
    fields: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
    if isinstance(fields["categories"], dict):
        fields["categories"] = _get_digests(fields["categories"], tensors)
    column = Column(**fields)
    if column.categories is not None and len(column.categories) != column.width:
        raise ValueError(f"{column.name!r} has a width of {column.width}, but not as many categories.")
    return column


def _flatten(node: Any, name: str, tensors: _Tensors) -> Any:
    """Moves the arrays under `node` into `tensors`, and returns their nesting in a form that JSON holds."""
    if node is None:
        return None
    # Exact types, since a subclass such as a NamedTuple would come back as its base.
    if type(node) in (list, tuple):
        return {type(node).__name__: [_flatten(item, f"{name}.{i}", tensors) for i, item in enumerate(node)]}
    if type(node) in (dict, FrozenDict):
        if bad := [key for key in node if type(key) not in (str, int)]:
            raise InputError(f"Cannot save {name}: it has the key {bad[0]!r}. Use str or int keys.")
        return {
            "dict": [
                [k, _flatten(item, f"{name}.{quote(str(k), errors='replace')}", tensors)]
                for k, item in node.items()
            ]
        }
    while name in tensors:  # {"a.b": x} and {"a": {"b": y}} spell one path
        name += "'"
    tensors[name] = _tensor(node, name)
    return name


def _tensor(leaf: Any, name: str) -> np.ndarray:
    if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        raise InputError(f"Cannot save {name}: it is a random key. Keep jax.random.key_data(key) instead.")
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
        raise InputError(
            f"Cannot save {name}: it is a {type(leaf).__name__}. "
            "Parameters must be arrays in plain dicts, lists and tuples."
        )
    array = np.asarray(leaf)
    if array.dtype.kind not in "biu" and array.dtype.name not in _FLOATS:
        raise InputError(f"Cannot save {name}: its dtype is {array.dtype}. Use floats, integers or booleans.")
    # safetensors copies raw memory, so a transposed view would come back scrambled.
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _unflatten(node: Any, tensors: _Tensors) -> Params:
    match node:
        case None:
            return None
        case str():
            array = tensors[node]
            # JAX would cut a 64-bit array down to 32 bits, so such a one stays on the host.
            return (
                jax.device_put(array) if jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype else array
            )
        case {"dict": items}:
            return {key: _unflatten(item, tensors) for key, item in items}
        case {"list": items}:
            return [_unflatten(item, tensors) for item in items]
        case {"tuple": items}:
            return tuple(_unflatten(item, tensors) for item in items)
    raise ValueError(f"Unknown container {node!r}.")
