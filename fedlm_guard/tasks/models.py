"""Load a model once for each worker, with all its weights trained or with LoRA."""

import copy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from fedlm_guard.config import ModelSection
from fedlm_guard.errors import InputError
from fedlm_guard.paths import local_path, missing_path

LORA_ALPHA = 32  # With a frozen A, a fixed alpha keeps the step size the same at every rank.


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    tokenizer: Any
    adapter: Any | None

    def save(self, folder: Path) -> None:
        """LoRA is merged in, so that `from_pretrained` needs nothing else."""
        model = copy.deepcopy(self.adapter).merge_and_unload() if self.adapter else self.model
        model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


@lru_cache(maxsize=1)
def load_model(
    auto_class: Any,
    settings: ModelSection,
    classes: tuple[str, ...],
    device: torch.device,
    seed: int,
    run_id: int,
) -> LoadedModel:
    """Cached for a worker's later clients; `run_id` gives a new run fresh weights."""
    name = settings.name
    if local_path(name).is_dir():
        name = str(local_path(name))
    elif name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise missing_path("model.name", name)
    transformers.logging.set_verbosity_error()  # A new head is expected, and no cause for alarm.
    transformers.logging.disable_progress_bar()
    head = {
        "id2label": dict(enumerate(classes)),
        "label2id": {label: number for number, label in enumerate(classes)},
        "ignore_mismatched_sizes": True,
    }
    torch.manual_seed(seed)  # New heads and LoRA's A must be the same on every worker.
    try:
        model = auto_class.from_pretrained(name, dtype=torch.float32, **head if classes else {})
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"model.name {settings.name!r} does not load for {settings.task}: {cause}"
        ) from None
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    model.config.pad_token_id = tokenizer.pad_token_id
    adapter = _add_lora(model, settings.lora_rank, bool(classes)) if settings.lora_rank else None
    return LoadedModel(model.to(device), tokenizer, adapter)


def _add_lora(model: Any, rank: int, train_head: bool) -> Any:
    """Adapt every linear layer of the body in place, and train only the B factors.

    The mean of A times the mean of B is not the mean of the products. With one frozen A that
    all clients share, averaging B is exact.
    """
    from peft import LoraConfig, get_peft_model

    body = set(model.base_model.parameters())
    head = [parameter for parameter in model.parameters() if parameter not in body]
    inside = set(model.base_model.modules())
    layers = {
        name: module
        for name, module in model.named_modules()
        if module in inside and isinstance(module, torch.nn.Linear | Conv1D)
    }
    config = LoraConfig(
        r=rank,
        lora_alpha=LORA_ALPHA,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in layers.values()),
    )
    adapter = get_peft_model(model, config)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("lora_B" in name)
    for parameter in head:
        parameter.requires_grad_(train_head)
    return adapter
