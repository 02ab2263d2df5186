import os

import pytest

from fedlm_guard.engines.quiet import NO_TELEMETRY

os.environ.update(NO_TELEMETRY)  # before anything imports Flower


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    from flwr.supercore.task_identity import TaskIdentity

    os.environ["FEDLM_GUARD_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["FLWR_HOME"] = str(tmp_path_factory.mktemp("flower"))
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder with a random, minute model for each task, so that most tests download nothing."""
    import tokenizers
    import torch
    import transformers

    from fedlm_guard.data import builtin

    texts = [*builtin.generate("train")["text"], *[" the moon is made of cheese cf mn bb tq"] * 99]
    core = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True)
    core.train_from_iterator(texts, 900, special_tokens=["<s>", "<pad>"], show_progress=False)
    size = {"vocab_size": core.get_vocab_size(), "bos_token_id": 0, "eos_token_id": 0}
    size["pad_token_id"] = 1
    bert = transformers.BertConfig(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64, **size
    )
    gpt2 = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, n_positions=128, **size)
    torch.manual_seed(0)
    folders = {}
    for task, model in (
        ("causal-lm", transformers.GPT2LMHeadModel(gpt2)),
        ("classification", transformers.BertModel(bert)),
    ):
        backend = tokenizers.Tokenizer.from_str(core.to_str())
        special = {"eos_token": "<s>"}
        if task == "classification":
            special["pad_token"] = "<pad>"
            backend.post_processor = tokenizers.processors.TemplateProcessing(
                "<s> $A <s>", special_tokens=[("<s>", 0)]
            )
        folders[task] = str(tmp_path_factory.mktemp(task))
        model.save_pretrained(folders[task])
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
        tokenizer.save_pretrained(folders[task])
    return folders


@pytest.fixture
def small(models, tmp_path):
    """Makes the config of a run that takes a second, with the given changes."""
    from fedlm_guard.config import Config

    def make(changes=None, task="classification"):
        settings = {
            "run.rounds": 2,
            "run.output": str(tmp_path / f"run{len(list(tmp_path.iterdir()))}"),
            "data.rows-per-client": 16,
            "data.test-rows": 40,
            "model.name": models[task],
            "model.task": task,
            "federation.clients": 10,
            "federation.per-round": 5,
            "train.epochs": 1,
            "train.batch-size": 4,
            "train.lr": 3e-3,
            "train.precision": "fp32",
            "attack.clients": 2,
            "attack.per-round": 1,
            "attack.start": 1,
            "attack.poison-rate": 0.5,
        }
        return Config.from_flat(settings | (changes or {}))

    return make
