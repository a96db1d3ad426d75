"""Gives PyTorch Geometric's layers arcs that are present by degrees, so that an absent one has a gradient.

Multiplying each message by its arc's presence is right for a plain sum alone. A layer that normalises by the
degrees gets them as its `edge_weight`, a mean divides by their sum, and attention is normalised anew.
Where no such rule holds, as for a maximum of negative numbers, the model fails the test of its gradient.
"""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GATConv, GATv2Conv, GINConv, MessagePassing, SAGEConv

_SUMS = ("add", "sum")
_PLAIN_MESSAGES = (MessagePassing.message, SAGEConv.message, GINConv.message)


def _sums(values: Tensor, receivers: Tensor, count: int) -> Tensor:
    return values.new_zeros((count, *values.shape[1:])).index_add(0, receivers, values)


def _receivers(layer: MessagePassing, edge_index: Tensor) -> Tensor:
    return edge_index[int(layer.flow == "source_to_target")]


def _only_adds_rows(layer: MessagePassing) -> bool:
    kind = type(layer)
    is_plain = kind.update is MessagePassing.update and kind.aggregate is MessagePassing.aggregate
    return is_plain and kind.message in _PLAIN_MESSAGES and layer.aggr in (*_SUMS, "mean")


class SoftArcs:
    """Hooks into the layers of `model`, which must be a copy that serves nothing else.

    Attributes:
      fuses: whether some layer no longer makes a row for each arc, which saves much on wide features.
    """

    def __init__(self, model: torch.nn.Module) -> None:
        self.model, self.fuses = model, False
        self._arcs = self._presence = self._factors = torch.zeros(0)
        for layer in model.modules():
            if not isinstance(layer, MessagePassing):
                continue
            if isinstance(layer, GATConv | GATv2Conv):
                layer.register_edge_update_forward_hook(self._attention)
            elif "edge_weight" in inspect.signature(layer.forward).parameters and layer.aggr in _SUMS:
                layer.register_forward_pre_hook(self._edge_weight, with_kwargs=True)
            elif _only_adds_rows(layer):
                vars(layer)["propagate"], self.fuses = functools.partial(self._propagate, layer), True
            else:
                layer.register_propagate_forward_pre_hook(self._before_messages)
                layer.register_message_forward_hook(self._messages)

    @contextlib.contextmanager
    def weighing(self, arcs: Tensor, presence: Tensor) -> Iterator[None]:
        self._arcs, self._presence = arcs, presence
        try:
            yield
        finally:
            self._arcs = self._presence = self._factors = torch.zeros(0)

    def _presence_of(self, edge_index: Tensor) -> Tensor:
        """A model may reorder its arcs or add its own, such as self-loops, which are fully present."""
        count = len(self._presence)
        if torch.equal(edge_index[:, :count], self._arcs):
            return torch.cat([self._presence, self._presence.new_ones(edge_index.shape[1] - count)])
        codes, order = (self._arcs[0] << 32 | self._arcs[1]).sort()
        wanted = edge_index[0] << 32 | edge_index[1]
        places = torch.searchsorted(codes, wanted).clamp(max=count - 1)
        return torch.where(codes[places] == wanted, self._presence[order[places]], 1)

    def _shares(self, layer: MessagePassing, edge_index: Tensor) -> Tensor:
        """Returns what each message counts for in the layer's sum or mean."""
        presence, receivers = self._presence_of(edge_index), _receivers(layer, edge_index)
        if layer.aggr != "mean" or not len(receivers):
            return presence
        # With a small number in place of 1, a lone node's first arc would count in full, with no gradient.
        return presence / _sums(presence, receivers, int(receivers.max()) + 1).clamp(min=1)[receivers]

    def _edge_weight(self, layer: Any, arguments: Any, keywords: Any) -> tuple[Any, Any]:
        bound = inspect.signature(layer.forward).bind(*arguments, **keywords)
        presence, given = self._presence_of(bound.arguments["edge_index"]), bound.arguments.get("edge_weight")
        bound.arguments["edge_weight"] = presence if given is None else given * presence
        return bound.args, bound.kwargs

    def _attention(self, layer: Any, inputs: Any, alpha: Tensor) -> Tensor:
        receivers = _receivers(layer, inputs[0])
        if not len(receivers):
            return alpha
        weighed = alpha * self._presence_of(inputs[0])[:, None]
        return weighed / _sums(weighed, receivers, int(receivers.max()) + 1).clamp(min=1e-16)[receivers]

    def _propagate(self, layer: Any, edge_index: Tensor, size: Any = None, **keywords: Any) -> Tensor:
        rows = keywords["x"] if torch.is_tensor(keywords["x"]) else keywords["x"][0]
        receivers, order = _receivers(layer, edge_index).sort(stable=True)
        starts = torch.searchsorted(receivers, torch.arange(len(rows), device=rows.device))
        senders, shares = _receivers(layer, edge_index.flip(0))[order], self._shares(layer, edge_index)[order]
        return torch.nn.functional.embedding_bag(senders, rows, starts, mode="sum", per_sample_weights=shares)

    def _before_messages(self, layer: Any, inputs: Any) -> None:
        self._factors, receivers = self._shares(layer, inputs[0]), _receivers(layer, inputs[0])
        if layer.aggr == "mean":  # the layer goes on to divide by the number of listed arcs
            self._factors = self._factors * receivers.bincount()[receivers]

    def _messages(self, layer: Any, inputs: Any, messages: Tensor) -> Tensor:
        shape = [1] * messages.ndim
        shape[layer.node_dim] = -1
        return messages * self._factors.view(shape)
