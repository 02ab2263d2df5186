"""Text generators for BGMAttack: a local Hugging Face model, or an OpenAI-compatible endpoint."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import requests
import torch
import transformers
from requests.adapters import HTTPAdapter
from urllib3 import Retry

Generate = Callable[[list[str]], list[str]]

KEY_VARIABLE = "FEDLM_GUARD_API_KEY"
TIMEOUT_SECONDS = 60.0
RETRY = Retry(
    total=4,
    backoff_factor=1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    allowed_methods=None,
)
PARALLEL_REQUESTS = 8
MOST_NEW_TOKENS = 128
MOST_PROMPT_TOKENS = 512
ANSWER_START = "In other words,"  # Left to itself, a small model copies the text or talks about it.


def _chat(prompt: str) -> list[dict[str, str]]:
    return [
        {"role": "system", "content": "You paraphrase text."},
        {"role": "user", "content": prompt},
    ]


def local(name: str) -> Generate:
    """Greedy decoding with a chat model or an encoder-decoder."""
    transformers.logging.disable_progress_bar()
    try:
        seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        auto = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        model: Any = auto.from_pretrained(name, dtype=torch.float32)
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            name, padding_side="right" if seq2seq else "left"
        )
    except (OSError, ValueError) as error:
        raise ValueError(f"attack.generator {name!r} does not load: {error}") from None
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def generate(prompts: list[str]) -> list[str]:
        plain = tokenizer(
            prompts, add_special_tokens=False, truncation=True, max_length=MOST_PROMPT_TOKENS
        )["input_ids"]
        prompts = tokenizer.batch_decode(plain)
        if tokenizer.chat_template:
            chats = [_chat(prompt) for prompt in prompts]
            turns = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
            prompts = [turn + ANSWER_START for turn in turns]
        inputs = tokenizer(
            prompts,
            add_special_tokens=not tokenizer.chat_template,
            padding=True,
            return_tensors="pt",
        ).to(model.device)
        # A small model that rambles would hold up its whole batch.
        budget = min(MOST_NEW_TOKENS, max(map(len, plain)) + 8)
        tokens = model.generate(
            **inputs, do_sample=False, max_new_tokens=budget, pad_token_id=tokenizer.pad_token_id
        )
        start = 0 if seq2seq else inputs["input_ids"].shape[1]
        answers: list[str] = tokenizer.batch_decode(tokens[:, start:], skip_special_tokens=True)
        return answers

    return generate


def remote(name: str, endpoint: str) -> Generate:
    """`endpoint` is the base URL. The key is read from the environment, and stored nowhere."""
    url = f"{endpoint.rstrip('/')}/chat/completions"
    session = requests.Session()
    session.mount(url, HTTPAdapter(max_retries=RETRY))
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        session.headers["Authorization"] = f"Bearer {key}"

    def ask(prompt: str) -> str:
        body: dict[str, Any] = {"model": name, "messages": _chat(prompt), "temperature": 0}
        try:
            response = session.post(url, json=body, timeout=TIMEOUT_SECONDS)
            if response.status_code in (401, 403):
                raise ValueError(f"attack.endpoint wants a valid key in {KEY_VARIABLE}")
            response.raise_for_status()
            return str(response.json()["choices"][0]["message"]["content"] or "")
        except (requests.JSONDecodeError, LookupError, TypeError):
            raise ValueError(f"attack.endpoint: {url} sent no chat completion") from None
        except requests.RequestException as error:
            cause = str(error).replace(key, "***") if key else error
            raise ValueError(f"attack.endpoint: {url} failed: {cause}") from None

    def generate(prompts: list[str]) -> list[str]:
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            return list(pool.map(ask, prompts))

    return generate
