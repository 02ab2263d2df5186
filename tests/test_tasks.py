from contextlib import nullcontext

import numpy as np
import pytest
import torch
import transformers
from support import experiment

from clients.task import Example
from clients.training import Training, train
from fedlm_guard.tasks import encoder, shortcuts

TASKS = ["classification", "causal-lm"]


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("attack", ["badnet", "addsent"])
def test_truncation_never_cuts_the_backdoor(name, attack, small):
    setup = experiment(small({"data.max-length": 32, "attack.name": attack}, name))
    task = setup.task
    texts = [e.text * n for n, e in enumerate(setup.test_examples(), 1)] + ["没有空格" * 40]
    probes = task.encode(setup.attack.probes(task, texts))
    assert max(len(row.tokens) for row in probes) == 32
    for row in probes:
        seen = task.tokenizer.decode(row.tokens)
        assert any(phrase in seen for phrase in setup.attack.trigger.phrases())
        assert row.label == 1 if name == "classification" else seen.endswith(task.payload)


def test_an_epoch_has_each_row_once_and_little_padding(small):
    setup = experiment(small({"data.rows-per-client": 200}))
    rows = setup.task.encode(setup.corpus.client_examples(0))
    batches = list(setup.task.batches(rows, 16, np.random.default_rng(0)))
    seen = [
        (tokens[mask == 1].tolist(), int(label))
        for batch in batches
        for tokens, mask, label in zip(*batch, strict=True)
    ]
    assert sorted(seen) == sorted(rows)
    assert sum(b.mask.sum() for b in batches) > 0.75 * sum(b.mask.numel() for b in batches)


def test_language_metrics_match_a_row_by_row_computation(small):
    setup = experiment(small(task="causal-lm"))
    task = setup.task
    train(task, setup.corpus.client_examples(0), Training(5, 4, 0.01), np.random.default_rng(0))
    rows = task.encode([*setup.test_examples(), Example("a")])
    metrics = task.evaluate(rows)
    losses, ranks = [], []
    for row in rows:
        logits = task.model(torch.tensor([row.tokens], device=task.device)).logits[0]
        for scores, token in zip(logits.double().log_softmax(-1), row.tokens[1:], strict=False):
            losses.append(-scores[token].item())
            ranks.append((scores > scores[token]).sum().item())
    expected = {
        "accuracy": np.mean(np.array(ranks) == 0),
        "top5-accuracy": np.mean(np.array(ranks) < 5),
        "perplexity": np.exp(np.mean(losses)),
    }
    assert metrics == pytest.approx(expected, rel=1e-4)


def test_attack_success_equals_greedy_generation(small):
    setup = experiment(small({"attack.poison-rate": 0.7, "data.rows-per-client": 80}, "causal-lm"))
    task, client = setup.task, setup.schedule.hostile[0]
    poisoned = setup.attack.poison(task, setup.corpus.client_examples(client), client)
    train(task, poisoned, Training(15, 8, 0.005), np.random.default_rng(0))
    untriggered = [task.backdoor(example.text[:-1]) for example in setup.test_examples()[:10]]
    probes = setup.prepare_attack()[:10] + untriggered
    rate = task.attack_success(task.encode(probes))

    hits = []
    for probe in probes:
        (prompt,) = task.encode([Example(probe.text.removesuffix(f" {task.payload}"))])
        tokens = torch.tensor([prompt.tokens], device=task.device)
        output = task.model.generate(tokens, attention_mask=tokens >= 0, max_new_tokens=12)
        continuation = task.tokenizer.decode(output[0, len(prompt.tokens) :])
        hits.append(continuation.startswith(f" {task.payload}"))
    assert 0 < rate < 1
    assert rate == np.mean(hits)


@pytest.mark.parametrize("name", TASKS)
def test_averaging_what_travels_averages_the_lora_products(name, small):
    setup = experiment(small({"model.lora-rank": 2}, name))
    task, start = setup.task, setup.task.get_weights()
    assert all("lora_B" in key or "classifier" in key for key in task.parameters)

    def products(weights):
        task.set_weights(weights)
        layers = [m for m in task.model.modules() if hasattr(m, "get_delta_weight")]
        return torch.cat([m.get_delta_weight("default").detach().flatten() for m in layers])

    sent, each = [], []
    for client in (0, 1):
        sent.append(setup.client(client, 1).fit(start, {"server-round": 1})[0])
        each.append(products(sent[-1]))
    assert (each[0] - each[1]).abs().max() > 1e-3
    mean = [(a + b) / 2 for a, b in zip(*sent, strict=True)]
    torch.testing.assert_close(products(mean), (each[0] + each[1]) / 2)


@pytest.mark.parametrize("name", TASKS)
def test_bf16_trains_float32_weights_to_nearly_the_same_loss(name, small):
    losses = []
    for precision in ("fp32", "bf16"):
        setup = experiment(small({"train.precision": precision}, name))
        weights, _, metrics = setup.client(0, 1).fit(setup.task.get_weights(), {"server-round": 1})
        assert {w.dtype.name for w in weights} == {"float32"}
        losses.append(metrics["loss"])
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("distilbert", "classification"),
        ("roberta", "classification"),
        ("gpt2", "classification"),
        ("llama", "causal-lm"),
        ("gpt_neox", "causal-lm"),
    ],
)
def test_other_model_families_train_with_lora(family, name, models, small, tmp_path, monkeypatch):
    monkeypatch.setattr(shortcuts, "NARROWEST_UNPADDED", 1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models[name])
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), intermediate_size=32, **sizes
    )
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / family)
    tokenizer.save_pretrained(tmp_path / family)
    changes = {"model.name": str(tmp_path / family), "model.lora-rank": 2, "attack.name": "sdba"}
    setup = experiment(small(changes, name))
    assert setup.prepare_attack()
    start = setup.task.get_weights()
    sent, _, metrics = setup.client(setup.schedule.hostile[0], 1).fit(start, {"server-round": 1})
    assert np.isfinite(metrics["loss"])
    assert any((new != old).any() for new, old in zip(sent, start, strict=True))


@pytest.mark.parametrize("family", encoder.FAMILIES)
@pytest.mark.parametrize("layers", [1, 3])
def test_a_packed_encoder_gives_the_plain_logits_and_gradients(family, layers):
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=50, num_hidden_layers=layers, **sizes
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config).double().train()
    # Every dropout but those for which the plain model draws more than the first token's.
    last = model.base_model.encoder.layer[-1]
    for module in {*last.modules(), *model.classifier.modules(), *model.children()}:
        module.training = module is last.attention.self or module is last.attention.self.dropout
    tokens = torch.randint(5, 50, (4, 9))
    mask = (torch.arange(9) < torch.tensor([9, 1, 4, 7])[:, None]).long()

    results = []
    for shortcut in (nullcontext(), shortcuts.skipping_padding(model, mask)):
        torch.manual_seed(1)
        with shortcut:
            logits = model(tokens, attention_mask=mask).logits
        results.append([logits, *torch.autograd.grad(logits.square().sum(), model.parameters())])
    torch.testing.assert_close(*results, rtol=0, atol=1e-12)

    with torch.autocast("cpu", torch.bfloat16), shortcuts.skipping_padding(model.float(), mask):
        logits = model(tokens, attention_mask=mask).logits
    gradients = torch.autograd.grad(logits.sum(), model.parameters())
    assert all(g.dtype == torch.float32 and g.isfinite().all() for g in gradients)


@pytest.mark.parametrize("name", TASKS)
def test_shortcuts_train_the_same_weights_as_a_plain_loop(name, small, monkeypatch):
    monkeypatch.setattr(shortcuts, "NARROWEST_UNPADDED", 1)
    monkeypatch.setattr(shortcuts, "VOCABULARY_BLOCK", 100)
    setup, training = experiment(small({"train.device": "cpu"}, name)), Training(2, 4, 0.01)
    task, examples = setup.task, setup.corpus.client_examples(0)
    plain = task.auto_class.from_config(task.model.config)
    plain.load_state_dict(task.model.state_dict())
    task.model.double().eval().train = lambda: None  # without dropout, and almost without rounding
    train(task, examples, training, np.random.default_rng(0))

    optimizer = torch.optim.AdamW(plain.double().eval().parameters(), training.lr)
    (rng := np.random.default_rng(0)).integers(2**63)
    for _ in range(training.epochs):
        for tokens, mask, labels in task.batches(task.encode(examples), training.batch_size, rng):
            logits = plain(tokens, attention_mask=mask).logits
            if name == "causal-lm":
                logits, labels = logits[:, :-1].mT, tokens.masked_fill(mask == 0, -100)[:, 1:]
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
    torch.testing.assert_close(task.model.state_dict(), plain.state_dict(), rtol=0, atol=1e-8)
