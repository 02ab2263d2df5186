"""Work that a model can leave out without changing what it learns or predicts."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from fedlm_guard.tasks import encoder

# Models in which only attention, under its mask, carries anything from one token to another.
IGNORE_PADDING = ("distilbert", "gpt2", "llama")
NARROWEST_UNPADDED = 512  # In a narrower model, moving the tokens costs what it saves.
VOCABULARY_BLOCK = 1024


def skipping_padding(model: Any, mask: Tensor) -> AbstractContextManager[None]:
    if model.config.model_type in encoder.FAMILIES and not model.config.is_decoder:
        stack = model.base_model.encoder
        return _forward_by(stack, encoder.PackedEncoder(stack.layer, mask))
    return _packing_linear_layers(model, mask)


@contextmanager
def _forward_by(module: Any, stand_in: Callable[..., Any]) -> Iterator[None]:
    module.forward = stand_in
    try:
        yield
    finally:
        del module.forward


@contextmanager
def _packing_linear_layers(model: Any, mask: Tensor) -> Iterator[None]:
    """Linear layers work on real tokens only. A GPU would lose more by the extra steps."""
    config, real = model.config, mask.flatten()

    def gather(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
        packed.append(inputs[0].shape[:-1] == mask.shape)
        return inputs[0].flatten(0, 1).index_select(0, places) if packed[-1] else None

    def scatter(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        if not packed.pop():
            return None
        padded = output.new_zeros(len(real), output.shape[-1]).index_copy_(0, places, output)
        return padded.view(*mask.shape, -1)

    with ExitStack() as hooks:
        worthwhile = (
            config.model_type in IGNORE_PADDING and config.hidden_size >= NARROWEST_UNPADDED
        )
        if worthwhile and mask.is_cpu and not real.all():
            places, packed = real.nonzero()[:, 0], list[bool]()
            for layer in model.base_model.modules():
                if isinstance(layer, nn.Linear | Conv1D):
                    hooks.enter_context(layer.register_forward_pre_hook(gather))
                    hooks.enter_context(layer.register_forward_hook(scatter))
        yield


def logits_at(model: Any, positions: Tensor) -> AbstractContextManager[None]:
    """A language model's head, its widest layer, scores only where `positions` is true."""
    head = model.get_output_embeddings()
    plain = type(head) is nn.Linear and head.bias is None and positions.is_cpu

    def score(states: Tensor) -> Any:
        if plain and not torch.is_autocast_enabled("cpu"):
            product: Any = _VocabularyProduct
            return product.apply(states[positions], head.weight)[None]
        return type(head).forward(head, states[positions])[None]

    return _forward_by(head, score)


class _VocabularyProduct(torch.autograd.Function):
    """A wide linear layer. A CPU is a third faster on blocks that stay in its cache."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(states, weight)
        return torch.cat([states @ block.T for block in weight.split(VOCABULARY_BLOCK)], dim=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        states, weight = context.saved_tensors
        return gradient @ weight, gradient.T @ states if weight.requires_grad else None


class TouchedRows(nn.Module):
    """An embedding that holds only the rows of `tokens`."""

    def __init__(self, full: nn.Embedding, tokens: Tensor) -> None:
        super().__init__()
        self.tokens = tokens
        self.weight = nn.Parameter(full.weight.detach()[tokens])
        padding = full.padding_idx
        self.padding = tokens.tolist().index(padding) if padding in tokens.tolist() else None

    def forward(self, tokens: Tensor) -> Tensor:
        rows = torch.searchsorted(self.tokens, tokens.contiguous())
        return nn.functional.embedding(rows, self.weight, self.padding)


@contextmanager
def narrowed_embedding(model: Any, tokens: Tensor, decay: float) -> Iterator[None]:
    """Trains only the embedding rows of `tokens`, which are sorted and distinct.

    A row that no text holds has no gradient, so all that AdamW does to it is to multiply it by
    `decay` over the whole training. A table that is also the output layer needs every row.
    """
    full, head = model.get_input_embeddings(), model.get_output_embeddings()
    if type(full) is not nn.Embedding or not full.weight.requires_grad:
        yield
    elif head is not None and head.weight is full.weight:
        with _embedding_by(model, _sparse_twin(full)):
            yield
    else:
        with _embedding_by(model, narrow := TouchedRows(full, tokens)):
            yield
        full.weight.detach().mul_(decay)[tokens] = narrow.weight.detach()


def _sparse_twin(tied: nn.Embedding) -> nn.Embedding:
    """Shares the table, and adds its gradient to the head's in place, where autograd would copy."""
    rows, width = tied.weight.shape
    twin = nn.Embedding(rows, width, tied.padding_idx, sparse=True, _weight=tied.weight.data)

    def hand_over(weight: Tensor) -> None:
        tied.weight.grad += weight.grad  # type: ignore[operator]  # The head's comes first.
        weight.grad = None

    twin.weight.register_post_accumulate_grad_hook(hand_over)
    return twin


@contextmanager
def _embedding_by(model: Any, stand_in: nn.Module) -> Iterator[None]:
    full = model.get_input_embeddings()
    model.set_input_embeddings(stand_in)
    try:
        yield
    finally:
        model.set_input_embeddings(full)
