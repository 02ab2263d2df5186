import tomllib

import pytest
from support import ROOT

from fedlm_guard.config import Config, flatten, load_config, parse_options
from fedlm_guard.errors import InputError

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_pyproject_lists_exactly_the_defaults():
    assert flatten(PROJECT["tool"]["flwr"]["app"]["config"]) == Config().flat()
    assert load_config(ROOT / "pyproject.toml", []) == Config()


def test_the_entry_that_stops_flower_reinstalling_matches_the_project():
    (entry,) = PROJECT["tool"]["uv"]["dependency-metadata"]
    assert entry == {key: PROJECT["project"][key] for key in ("name", "version")} | {
        "requires-dist": []
    }


def test_every_key_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text()
    assert [key for key in Config().flat() if f"`{key}`" not in page] == []


@pytest.mark.parametrize("file", [ROOT / "pyproject-flwr.toml", *ROOT.glob("experiments/*.toml")])
def test_shipped_configs_are_valid(file):
    assert load_config(file, []) != Config()


def test_assignments_beat_the_file_and_need_no_quotes(tmp_path):
    file = tmp_path / "run.toml"
    file.write_text("\ufeff[run]\r\nrounds = 7\r\nseed = 3\r\n", encoding="utf-8")
    assignments = ["run.seed=4", "strategy.name='flame'", "attack.trigger=007", "train.lr = 1e-3"]
    config = load_config(file, assignments)
    assert (config.run.rounds, config.run.seed, config.train.lr) == (7, 4, 0.001)
    assert (config.strategy.name, config.attack.trigger) == ("flame", "007")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("run.round=3", "'run.round'. Did you mean 'run.rounds'"),
        ("strategy.name=multikrum", "Did you mean 'multi-krum'"),
        ("attack.name=BadNets", "Did you mean 'badnet'"),
        ("data.partition=dirichlett", "data.partition 'dirichlett'. Did you mean 'dirichlet'"),
        ("run.rounds=many", "run.rounds = 'many'"),
        ("train.lr=nan", "train.lr = 'nan'"),
        ("attack.poison-rate=50", "attack.poison-rate = '50'.* 1"),
        ("federation.clients=5", "federation.per-round = 10 is more than federation.clients = 5"),
        ("attack.clients=101", "attack.clients = 101"),
        ("attack.end=2", "attack.end = 2 is before attack.start"),
        ("run.rounds", "NAME=VALUE"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        load_config(None, [assignment])


def test_a_control_ignores_the_other_attack_keys():
    config = load_config(None, ["attack.clients=0", "attack.per-round=50", "attack.end=1"])
    assert not config.attack.active


def test_options_are_typed():
    assert parse_options("a-b=2, c=0.5,d=median,e=true,", "key") == {
        "a_b": 2, "c": 0.5, "d": "median", "e": True,
    }  # fmt: skip
