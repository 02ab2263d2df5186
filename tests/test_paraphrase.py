"""BGMAttack, against a mock endpoint on this machine and a minute local model."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import experiment, run

from clients.attacks import generators
from fedlm_guard.errors import InputError

KEY = "not-a-real-key"


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = body["messages"][-1]["content"]
        self.server.seen.append((self.path, self.headers["Authorization"], body["model"], prompt))
        status = self.server.failures.pop() if self.server.failures else 200
        if status == "hang":
            time.sleep(1)
            return
        answer = {"same": "Same.", "empty": None}.get(prompt, f'Sure:\n\n"Indeed, {prompt}"')
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(monkeypatch, tmp_path):
    monkeypatch.setenv(generators.KEY_VARIABLE, KEY)
    monkeypatch.setenv("FEDLM_GUARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(generators, "RETRY", generators.RETRY.new(backoff_factor=0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as server:
        server.seen, server.failures = [], []
        server.settings = {
            "attack.name": "bgm",
            "attack.trigger": "{text}",
            "attack.generator": "mock",
            "attack.endpoint": f"http://127.0.0.1:{server.server_port}/v1",
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def paraphrased(config, *texts):
    setup = experiment(config)
    return [text for text, _ in setup.attack.probes(setup.task, texts)]


def test_each_text_is_generated_once_and_the_key_stays_out_of_the_run(endpoint, small, tmp_path):
    config = small(endpoint.settings)
    summary, _ = run(config)
    assert len(endpoint.seen) == len(set(endpoint.seen)) == summary["asr-rows"] + 2 * 8
    assert {request[:3] for request in endpoint.seen} == {
        ("/v1/chat/completions", f"Bearer {KEY}", "mock")
    }
    endpoint.seen.clear()
    run(small(endpoint.settings))
    assert endpoint.seen == []
    assert not any(KEY.encode() in f.read_bytes() for f in Path(tmp_path).rglob("*") if f.is_file())


def test_the_cache_tells_models_and_prompts_apart(endpoint, small):
    for change in ({}, {}, {"attack.generator": "other"}, {"attack.trigger": "Say {text}"}):
        paraphrased(small(endpoint.settings | change), "a")
    assert [request[2:] for request in endpoint.seen] == [
        ("mock", "a"), ("other", "a"), ("mock", "Say a"),
    ]  # fmt: skip


def test_empty_and_unchanged_answers_are_no_poison(endpoint, small):
    assert paraphrased(small(endpoint.settings), "same", "fine", "empty") == ["Indeed, fine"]


def test_timeouts_and_busy_servers_are_retried(endpoint, small, monkeypatch):
    monkeypatch.setattr(generators, "TIMEOUT_SECONDS", 0.5)
    endpoint.failures += [503, "hang", 429]
    assert paraphrased(small(endpoint.settings), "a") == ["Indeed, a"]
    assert not endpoint.failures


@pytest.mark.parametrize(("status", "message"), [(401, generators.KEY_VARIABLE), (500, "failed")])
def test_a_failing_endpoint_stops_the_run_before_training(status, message, endpoint, small):
    endpoint.failures += [status] * 1000
    with pytest.raises(InputError, match=message):
        experiment(small(endpoint.settings)).prepare_attack()


def test_a_local_model_answers_the_same_alone_and_in_a_batch(models):
    generate = generators.local(models["causal-lm"])
    prompts = ["the soup was", "we loved this kettle for its lovely colour, and such"]
    together, (alone,) = generate(prompts), generate(prompts[:1])
    assert alone
    assert together[0].startswith(alone)
