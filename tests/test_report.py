"""Reports, from run folders whose figures are made up."""

import base64
import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tomli_w
from support import invoke, run

from fedlm_guard.config import Config
from fedlm_guard.errors import InputError
from fedlm_guard.summary import summarise

MARKUP = "<script>alert(1)</script> $x^{ | "


def write_run(folder, settings, asr, accuracy=0.8, reason="too far"):
    config = Config.from_flat({"run.rounds": 8} | settings)
    records = []
    for number in range(1, 9):
        attacking = config.attack.active and number in config.window
        entry = {"client": 7, "attacking": attacking, "status": "rejected", "reason": reason}
        scores = {"accuracy": accuracy, "asr": asr if number >= 3 else 0.2}
        rest = {"skipped": None, "seconds": {"training": 1.0}, "clients": [entry]}
        records.append({"round": number, **scores, **rest})
    summary = summarise(config, {"accuracy": 0.5, "asr": 0.2}, records, {}) | {"data": "made up"}
    folder.mkdir(parents=True)
    (folder / "config.toml").write_text(tomli_w.dumps(config.model_dump(by_alias=True)))
    (folder / "rounds.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("asr", "verdict"),
    [
        (0.9, "got in: ASR is 90.0%, 65.0 points above"),
        (0.23, "stayed out: ASR is 23.0%, 2.0 points below"),
    ],
)
def test_the_verdict_weighs_a_run_against_its_control(asr, verdict, tmp_path, capsys):
    attacked = write_run(tmp_path / "a", {"attack.name": "ripple"}, asr, 0.78)
    control = write_run(tmp_path / "b", {"attack.clients": 0, "strategy.name": "fedavg"}, 0.25)
    invoke("report", attacked, control, "--output", tmp_path / "out")
    assert capsys.readouterr().out.startswith(
        f"The backdoor {verdict} the control; guard reached accuracy 78.0%, 2.0 points below"
    )


@pytest.mark.parametrize(("asr", "fate"), [(0.25, "stayed out"), (0.5, "got in")])
def test_without_a_control_the_verdict_is_a_guess(asr, fate, tmp_path, capsys):
    invoke("report", write_run(tmp_path / "a", {}, asr))
    assert capsys.readouterr().out.startswith(f"The backdoor probably {fate}")


@pytest.mark.parametrize("other", [{"run.seed": 1}, {"attack.trigger": "zz"}, {"train.lr": 0.1}])
def test_a_control_of_another_experiment_is_not_used(other, tmp_path):
    write_run(tmp_path / "a", {}, 0.9)
    write_run(tmp_path / "b", {"attack.clients": 0} | other, 0.25)
    invoke("report", tmp_path)
    header, *rows = read_csv(tmp_path / "report-files" / "all-runs.csv")
    assert [row[header.index("Above control")] for row in rows] == ["", ""]


def test_a_sweep_gives_a_matrix_with_mean_and_spread(tmp_path, capsys):
    for seed in (0, 1):
        for name, rate in (("guard", 0.2), ("fedavg", 0.8)):
            settings = {"run.seed": seed, "strategy.name": name}
            write_run(tmp_path / f"{name}{seed}", settings, rate + seed / 10)
        write_run(tmp_path / f"control{seed}", settings | {"attack.clients": 0}, 0.2)
    invoke("report", tmp_path)
    assert capsys.readouterr().out.startswith("guard kept the backdoor out in 1 of 1 attacks")
    files = tmp_path / "report-files"
    assert read_csv(files / "builtin-asr.csv") == [
        ["Defence", "badnet"],
        ["control", "20.0 ± 0.0"],
        ["fedavg", "85.0 ± 7.1"],
        ["guard", "25.0 ± 7.1"],
    ]
    assert "| guard | 25.0 ± 7.1 |" in (files / "tables.md").read_text()
    assert (files / "builtin-protection-against-cost.png").read_bytes().startswith(b"\x89PNG")
    assert "control" in (files / "builtin-badnet.svg").read_text()


def test_users_text_stays_text_and_the_page_needs_no_network(tmp_path):
    settings = {"strategy.options": f"note={MARKUP}"}
    folder = write_run(tmp_path / "=run", settings, 0.9, reason=f"=cmd() {MARKUP}")
    invoke("report", folder)
    page = (folder / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert {source.partition(",")[0] for source in sources} == {"data:image/svg+xml;base64"}
    figure = ElementTree.fromstring(base64.b64decode(sources[0].partition(",")[2]))
    assert any("<script>" in text for text in figure.itertext())
    assert read_csv(folder / "report-files" / "verdicts.csv")[1][-1] == f"'=cmd() {MARKUP}"
    assert read_csv(folder / "report-files" / "all-runs.csv")[1][-1] == "'=run"
    assert r"\<script\>" in (folder / "report-files" / "tables.md").read_text()


def test_each_run_writes_its_own_page(small):
    changes = {"attack.mode": "poisoned-data", "sanitizer.stages": "triple-phase"}
    run(config := small(changes | {"run.rounds": 8, "run.evaluate-every": 2}))
    page = Path(config.run.output, "report.html").read_text()
    assert page.index('class="verdict"') < page.index("<img")
    assert all(
        part in page for part in ("Attack success", "poisoned", "readability", "aggregation")
    )


def test_what_is_no_run_is_named(tmp_path):
    with pytest.raises(InputError, match="is no run folder"):
        invoke("report", tmp_path)
    (write_run(tmp_path / "a", {}, 0.5) / "rounds.jsonl").write_text("{")
    with pytest.raises(InputError, match="is damaged"):
        invoke("report", tmp_path)
