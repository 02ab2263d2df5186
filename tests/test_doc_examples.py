"""The examples in the docs, run as they are typed."""

import csv
import re
import shlex
import sys
from importlib import import_module

import pytest
import tomli_w
from flwr.app import Context, RecordDict
from support import ROOT, invoke, read_run

from fedlm_guard.data import builtin
from fedlm_guard.engines.inline_grid import InlineGrid


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def typed(tmp_path, monkeypatch):
    """Saves a page's modules in the working folder, under the names in their first lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def save(page):
        for code in blocks(page, "python"):
            (tmp_path / code.split()[1]).write_text(code)

    return save


@pytest.mark.parametrize(("example", "reason"), [(0, "times the median norm"), (1, "as far")])
def test_a_users_own_defence_and_attack_run(example, reason, typed, small, tmp_path):
    typed("extending.md")
    assert len(blocks("extending.md", "python")[example].splitlines()) < 30
    config = small({"train.lr": 3e-4})
    (file := tmp_path / "small.toml").write_text(tomli_w.dumps(config.model_dump(by_alias=True)))
    command = shlex.split(blocks("extending.md", "sh")[example].replace("\\\n", ""))
    assert invoke(*command[1:], file, "--engine", "inline") == 0
    summary, rounds = read_run(config.run.output)
    assert summary["attackers-rejected"] == 1
    assert all(reason in entry["reason"] for entry in rounds[0]["clients"] if entry["attacking"])


def test_an_existing_app_gains_guard_and_the_sanitizer(typed, tmp_path, capsys):
    typed("existing-app.md")
    sys.path.insert(0, str(tmp_path))
    columns, contexts = builtin.generate("train"), []
    rows = list(zip(columns["text"], columns["label"], strict=True))
    for node, count in enumerate([60, 60, 60, 2000], 2):
        with (tmp_path / f"{node}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows[60 * node :][:count]])
        contexts.append(Context(1, node, {"file": f"{node}.csv"}, RecordDict(), {}))
    import_module("server_app").app(
        InlineGrid(import_module("client_app").app, contexts), contexts[0]
    )
    verdicts = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines())
    assert verdicts == {"2": "accepted", "3": "accepted", "4": "accepted", "5": "rejected"}
