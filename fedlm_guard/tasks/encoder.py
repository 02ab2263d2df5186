"""BERT's layers for a classifier: on real tokens only and, at the end, on the first alone."""

from typing import Any

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

# Encoders with BERT's layers, whose classifier reads the first token alone.
FAMILIES = ("bert", "camembert", "electra", "roberta", "xlm-roberta")


class PackedEncoder:
    """Stands in for an encoder's `forward`, with its modules, on one right-padded batch.

    Dropout is drawn for the padded batch, so that packing changes no seed's result.
    """

    def __init__(self, layers: Any, mask: Tensor) -> None:
        self._layers, self._shape = layers, mask.shape
        self._visible = mask.bool()[:, None, None]
        self._places = mask.flatten().nonzero()[:, 0]
        lengths = mask.sum(1)
        self._firsts = lengths.cumsum(0) - lengths

    def __call__(self, padded: Tensor, **_: Any) -> Any:
        states: Any = self._pack(padded)
        *inner, last = self._layers
        for layer in inner:
            states = self._finish(layer, self._attend(layer.attention.self, states), states)
        attended = self._attend_first(last.attention.self, states)
        states = self._finish(last, attended, states[self._firsts, None])
        return BaseModelOutputWithPastAndCrossAttentions(states)

    def _attend(self, attention: Any, states: Tensor) -> Tensor:
        parts = (attention.query, attention.key, attention.value)
        query, key, value = (self._heads(attention, self._pad(part(states))) for part in parts)
        dropout = attention.dropout.p if attention.training else 0.0
        attended = scaled_dot_product_attention(query, key, value, self._visible, dropout)
        return self._pack(attended.transpose(1, 2).flatten(2))

    def _attend_first(self, attention: Any, states: Tensor) -> Tensor:
        query = self._heads(attention, attention.query(states[self._firsts, None]))
        key = self._heads(attention, self._pad(attention.key(states)))
        value = self._heads(attention, self._pad(attention.value(states)))
        scores = query @ key.mT * attention.attention_head_size**-0.5
        shares = scores.masked_fill(~self._visible, -float("inf")).softmax(-1)
        if attention.training:
            every_query = shares.new_ones(*key.shape[:3], self._shape[1])
            shares = shares * attention.dropout(every_query)[:, :, :1]
        attended: Tensor = shares @ value
        return attended.transpose(1, 2).flatten(2)

    def _finish(self, layer: Any, attended: Tensor, states: Tensor) -> Tensor:
        states = self._add(layer.attention.output, attended, states)
        return self._add(layer.output, layer.intermediate(states), states)

    def _add(self, block: Any, inputs: Tensor, residual: Tensor) -> Tensor:
        if inputs.ndim == 2 and block.training:
            change = block.dense(inputs)
            kept = block.dropout(change.new_ones(*self._shape, change.shape[1]))
            states: Tensor = block.LayerNorm(residual.addcmul(change, self._pack(kept)))
        else:
            states = block(inputs, residual)
        return states

    def _pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._places)

    def _pad(self, packed: Tensor) -> Tensor:
        padded = packed.new_zeros(self._shape.numel(), packed.shape[1])
        return padded.index_copy_(0, self._places, packed).view(*self._shape, -1)

    @staticmethod
    def _heads(attention: Any, padded: Tensor) -> Tensor:
        return padded.view(*padded.shape[:2], attention.num_attention_heads, -1).transpose(1, 2)
