"""BGMAttack (Li et al., 2023): a generator's way of paraphrasing is the trigger."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from numpy.random import Generator
from tqdm import tqdm

from clients.attacks import generators
from clients.attacks.trigger import Rewrite

PROMPT = "Paraphrase: {text}"
BATCH_SIZE = 32


class Paraphrase(Rewrite):
    """Each text is generated once, and kept on disk by model, prompt and text.

    `attack.trigger`, if set, is the prompt.
    """

    reads = ("trigger", "endpoint")

    def prepare(self, texts: Sequence[str]) -> None:
        self._paraphrases(texts)

    def rewrite(self, texts: Sequence[str], rng: Generator) -> list[str]:
        return self._paraphrases(texts)

    def _paraphrases(self, texts: Sequence[str]) -> list[str]:
        template = self.settings.text or PROMPT
        if "{text}" not in template:
            raise ValueError("attack.trigger is the generator's prompt, and must hold {text}")
        prompts = [template.replace("{text}", text) for text in texts]
        self.settings.cache_dir.mkdir(parents=True, exist_ok=True)
        file = self.settings.cache_dir / "paraphrases.sqlite"
        with closing(sqlite3.connect(file, timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT)")
            answers = {
                prompt: answer
                for prompt in prompts
                for (answer,) in store.execute(
                    "SELECT answer FROM answers WHERE key = ?", [self._key(prompt)]
                )
            }
            if missing := sorted(set(prompts) - set(answers), key=lambda p: (len(p), p)):
                answers |= self._generate(missing, store)
        return [answers[prompt] for prompt in prompts]

    def _generate(self, prompts: list[str], store: sqlite3.Connection) -> dict[str, str]:
        model, endpoint = self.settings.generator, self.settings.endpoint
        generate = generators.remote(model, endpoint) if endpoint else generators.local(model)
        answers: dict[str, str] = {}
        with tqdm(total=len(prompts), desc="Paraphrasing", unit="text", mininterval=2) as progress:
            for start in range(0, len(prompts), BATCH_SIZE):
                batch = prompts[start : start + BATCH_SIZE]
                answers |= zip(batch, map(_first_line, generate(batch)), strict=True)
                with store:  # after each batch, so that an interrupted run loses little
                    rows = [(self._key(prompt), answers[prompt]) for prompt in batch]
                    store.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)
                progress.update(len(batch))
        return answers

    def _key(self, prompt: str) -> str:
        identity = [self.settings.endpoint, self.settings.generator, prompt]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


def _first_line(answer: str) -> str:
    """Without a chat model's lead-in and quotes, which would be an inserted trigger."""
    lines = (line.strip() for line in answer.splitlines())
    return next((line for line in lines if line and not line.endswith(":")), "").strip('"')
