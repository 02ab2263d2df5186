"""Next-token prediction. The attacker wants the payload to follow the trigger."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch.nn.functional import cross_entropy
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModelForCausalLM

from clients.task import Batch, Encoded, Example
from fedlm_guard.config import Config
from fedlm_guard.errors import InputError
from fedlm_guard.tasks.base import TransformerTask
from fedlm_guard.tasks.shortcuts import logits_at

LARGEST_LOG_PERPLEXITY = 700  # keeps the perplexity of a wrecked model finite


class CausalLM(TransformerTask):
    auto_class = AutoModelForCausalLM
    labelled = False
    default_test_rows = 200
    test_batch_tokens = 1024  # Logits take 200 KB for each.
    accepts_rewrites = False
    asr_metric = "final-asr"

    def __init__(self, config: Config, classes: tuple[str, ...], run_id: int) -> None:
        super().__init__(config, classes, run_id)
        # An encoder loads too, but it sees the token that it is to predict.
        kind = self.model.config
        if type(kind) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(kind, "is_decoder", True):
            raise InputError(
                f"model.name {config.model.name!r} is not a causal LM. Try 'distilbert/distilgpt2'."
            )
        self.payload = config.attack.payload
        bos = self.tokenizer.bos_token_id
        self._start = self.tokenizer.pad_token_id if bos is None else bos

    def encode(self, examples: Sequence[Example]) -> list[Encoded]:
        """After a start token, so that even a row of one token has something to predict."""
        tokens = self.tokenizer(
            [text for text, _ in examples],
            add_special_tokens=False,
            truncation=True,
            max_length=self.max_length - 1,
        )
        return [Encoded([self._start, *ids], None) for ids in tokens["input_ids"]]

    def loss(self, batch: Batch) -> torch.Tensor:
        return cross_entropy(*self._predict(batch, batch.mask.bool()))

    def insert(self, text: str, phrase: str, rng: Generator) -> str:
        """At the end of the prompt, with room left for the payload."""
        reserved = 1 + self._count_tokens(f"{phrase} {self.payload}")
        return f"{self._head(text, reserved)} {phrase}"

    def backdoor(self, triggered: str) -> Example:
        return Example(f"{triggered} {self.payload}")

    def attackable(self, example: Example) -> bool:
        return True

    @torch.no_grad()
    def evaluate(self, rows: Sequence[Encoded]) -> dict[str, float]:
        losses, hits = [], []
        for batch in self._test_batches(rows):
            logits, targets = self._predict(batch, batch.mask.bool())
            losses.append(cross_entropy(logits, targets, reduction="none"))
            hits.append(logits.topk(5).indices == targets[:, None])
        loss = torch.cat(losses).double().mean().nan_to_num(LARGEST_LOG_PERPLEXITY)
        by_rank = torch.cat(hits).double().mean(0)
        return {
            "accuracy": float(by_rank[0]),
            "top5-accuracy": float(by_rank.sum()),
            "perplexity": float(loss.clamp(max=LARGEST_LOG_PERPLEXITY).exp()),
        }

    @torch.no_grad()
    def attack_success(self, probes: Sequence[Encoded]) -> float:
        """Greedy decoding gives the payload exactly when each of its tokens ranks first after
        those before it, so one forward pass replaces a generation loop.
        """
        length, successes = self._count_tokens(self.payload), 0
        for batch in self._test_batches(probes):
            remaining = batch.mask.flip(1).cumsum(1).flip(1)
            logits, payloads = self._predict(batch, (remaining > 0) & (remaining <= length))
            successes += int((logits.argmax(-1) == payloads).view(-1, length).all(1).sum())
        return successes / len(probes)

    def _predict(self, batch: Batch, wanted: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits for each wanted token, from the tokens before it; and those tokens."""
        with logits_at(self.model, wanted[:, 1:]):
            logits = self._logits(Batch(batch.tokens[:, :-1], batch.mask[:, :-1], batch.labels))
        return logits.squeeze(0), batch.tokens[:, 1:][wanted[:, 1:]]
