"""`fedlm-guard sweep`."""

import re

import pytest
import tomli_w
from support import ROOT, invoke, numbers, run

from fedlm_guard.errors import InputError
from fedlm_guard.run_folder import RunFolder
from fedlm_guard.sweep import jobs, runner
from fedlm_guard.sweep.grid import place, read_grid

FRAGILE = """
import os
from fedlm_guard import FedAvg

class Fragile(FedAvg):
    def screen(self, updates):
        if not os.path.exists("mended"):
            os._exit(9)
        return {}
"""


@pytest.fixture
def sweep_file(small, tmp_path):
    def write(text):
        base = small({"run.output": "", "run.rounds": 4, "attack.start": 3})
        (tmp_path / "base.toml").write_text(tomli_w.dumps(base.model_dump(by_alias=True)))
        (file := tmp_path / "sweep.toml").write_text(f'base = "base.toml"\n{text}')
        return file

    return write


def test_lists_are_axes_and_each_trigger_gets_one_control(sweep_file):
    file = sweep_file(
        'run.seed = [1, 2]\n[[cases]]\nattack.name = ["badnet", "ripple"]\n'
        '[[cases]]\nattack.name = "addsent"\nstrategy.name = ["flame", "fedavg"]'
    )
    configs = read_grid(file, [])
    controls = [
        (c.attack.name, c.strategy.name, c.run.seed) for c in configs if not c.attack.active
    ]
    assert sorted(controls) == [(a, "fedavg", s) for a in ("addsent", "badnet") for s in (1, 2)]
    assert len(configs) == 12
    assert len(read_grid(file, ["run.seed=7"])) == 6


@pytest.mark.parametrize("file", ROOT.glob("experiments/*/*.toml"), ids=lambda file: file.stem)
def test_shipped_sweeps_are_valid(file):
    assert len(read_grid(file, [])) > 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('strategy.name = ["guard", "gaurd"]', "strategy.name = 'gaurd'.*Did you mean 'guard'"),
        ("run.seed = []", "empty list"),
        ('run.output = "x"', "Leave run.output out"),
        ("cases = 3", r"\[\[cases\]\]"),
        (f"run.seed = {list(range(200))}\ntrain.epochs = {list(range(1, 200))}", "the limit is"),
        ('attack.target = [1, "positve"]', "(?s)No cell has started.*Did you mean 'positive'"),
    ],
    ids=range(6),
)
def test_a_bad_cell_stops_the_sweep_before_any_starts(text, message, sweep_file, tmp_path):
    with pytest.raises(InputError, match=message):
        invoke("sweep", sweep_file(text), "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_shared_rounds_give_the_numbers_of_single_runs(sweep_file, tmp_path):
    file = sweep_file('attack.name = ["badnet", "addsent"]\nattack.start = [2, 4]')
    cells = place(read_grid(file, []), tmp_path / "out")
    assert runner._rounds_left(cells, {cell.trunk for cell in cells}) == 3 + 2 * (3 + 1) + 4
    assert invoke("sweep", file, "--output", tmp_path / "out") == 0
    for cell in cells:
        run(alone := cell.config.replace({"run.output": str(tmp_path / cell.name)}))
        assert numbers(cell.folder.path) == numbers(alone.run.output)
    assert "kept the backdoor out in" in (tmp_path / "out" / "report.html").read_text()


def test_only_the_first_of_cells_that_share_rounds_trains(sweep_file, tmp_path, monkeypatch):
    cells = place(
        read_grid(sweep_file('attack.name = ["badnet", "addsent"]'), []), tmp_path / "out"
    )
    attacked, trained = [cell for cell in cells if cell.config.attack.active], []
    train_round = jobs.Server.train_round
    monkeypatch.setattr(jobs.Server, "train_round", lambda s: trained.append(train_round(s)))
    jobs.advance(attacked, 2)
    assert (len(trained), [cell.folder.rounds_done() for cell in attacked]) == (2, [2, 2])


def test_cells_that_a_kill_left_at_different_rounds_do_not_share(sweep_file, tmp_path):
    cells = place(
        read_grid(sweep_file('attack.name = ["badnet", "addsent"]'), []), tmp_path / "out"
    )
    behind, ahead = (cell for cell in cells if cell.config.attack.active)
    jobs.advance([ahead], 1)
    ahead.folder.rounds.unlink()
    jobs.advance([behind, ahead], 2)
    assert (behind.folder.rounds_done(), ahead.folder.rounds_done()) == (0, 1)


def test_a_dead_cell_is_listed_and_a_restart_runs_only_that(
    sweep_file, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fragile.py").write_text(FRAGILE)
    file = sweep_file('strategy.name = ["fragile:Fragile", "guard"]')
    with pytest.raises(InputError, match=r"1 of 3 cells failed.\nbadnet-fragile.*process died"):
        invoke("sweep", file, "--output", "out")
    assert re.search(r"left out: badnet-fragile", (tmp_path / "out" / "report.html").read_text())
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*/summary.json")}

    (tmp_path / "mended").touch()
    assert invoke("sweep", file, "--output", "out") == 0
    assert "2 are finished already" in capsys.readouterr().out
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
    assert all(RunFolder(p.parent).summary.exists() for p in tmp_path.glob("out/*/config.toml"))
