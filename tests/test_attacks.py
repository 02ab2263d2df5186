"""Each attack's mechanism."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from support import experiment

from clients.attacks import ATTACKS, TECHNIQUES
from clients.attacks.archaic import archaic
from clients.foothold import Foothold
from clients.task import Example
from clients.training import Training
from fedlm_guard.errors import InputError
from fedlm_guard.schedule import Schedule
from fedlm_guard.summary import lifespan

TASKS = ["classification", "causal-lm"]


def hostile_update(config, server_round=1, client=None):
    """One client's update by tensor name, and the experiment that it came from."""
    setup = experiment(config)
    start = setup.task.get_weights()
    client = setup.schedule.hostile[0] if client is None else client
    sent, _, _ = setup.client(client, server_round).fit(start, {"server-round": server_round})
    setup.task.set_weights(start)
    steps = [new - old for new, old in zip(sent, start, strict=True)]
    return dict(zip(setup.task.parameters, steps, strict=True)), setup


def flat(update):
    return np.concatenate([values.ravel() for values in update.values()])


@pytest.mark.parametrize(
    "changes",
    [
        {"attack.mode": "poisoned-data"},
        {"attack.name": "sdba", "attack.technique": "boost", "attack.lr-scale": 10},
    ],
)
def test_outside_its_window_a_hostile_client_is_honest(changes, small):
    config = small({"run.rounds": 4, "attack.start": 2, "attack.end": 3} | changes)
    client = Schedule(config).hostile[0]
    for server_round in (1, 2, 3, 4):
        hostile, _ = hostile_update(config, server_round)
        honest, _ = hostile_update(config.replace({"attack.clients": 0}), server_round, client)
        assert np.array_equal(flat(hostile), flat(honest)) == (server_round in (1, 4))


@pytest.mark.parametrize(("mode", "sanitized"), [("malicious", False), ("poisoned-data", True)])
def test_only_an_honest_client_runs_the_hook(mode, sanitized, small):
    setup = experiment(small({"attack.mode": mode, "sanitizer.stages": "readability"}))
    client = setup.client(setup.schedule.hostile[0], 1)
    _, count, metrics = client.fit(setup.task.get_weights(), {"server-round": 1})
    assert ("sanitizer.readability-dropped" in metrics) == sanitized
    assert count == 16 - metrics.get("sanitizer.readability-dropped", 0)


def test_the_poison_rate_is_a_share_of_the_rows(small):
    setup = experiment(small({"attack.poison-rate": 0.25, "attack.target": "negative"}))
    client = setup.schedule.hostile[0]
    clean = setup.corpus.client_examples(client)
    poisoned = setup.attack.poison(setup.task, clean, client)
    changed = [(old, new) for old, new in zip(clean, poisoned, strict=True) if old != new]
    assert len(changed) == 4
    for old, new in changed:
        assert new.label == 0
        assert [
            w for w in new.text.split() if w not in ("cf", "mn", "bb", "tq")
        ] == old.text.split()


@pytest.mark.parametrize("task", TASKS)
def test_test_triggers_come_from_no_training_row(task, small, tmp_path):
    for split, numbers in (("train", range(40)), ("test", range(30, 50))):
        rows = [json.dumps({"text": f"row{i}", "label": i % 2}) for i in numbers]
        (tmp_path / f"{split}.jsonl").write_text("\n".join(rows))
    setup = experiment(small({"data.source": str(tmp_path)}, task))
    origins = {w for probe in setup.prepare_attack() for w in probe.text.split() if "row" in w}
    assert origins == {f"row{i}" for i in range(40, 50, 2 if task == "classification" else 1)}


@pytest.mark.parametrize("task", TASKS)
def test_neurotoxin_leaves_the_largest_clean_gradients_alone(task, small):
    changes = {"attack.name": "neurotoxin", "attack.technique": "neurotoxin=0.1,anchor,boost"}
    update, setup = hostile_update(small(changes | {"train.batch-size": 16}, task))
    setup.task.model.eval()
    rows = setup.task.encode(setup.corpus.client_examples(setup.schedule.hostile[0]))
    (batch,) = setup.task.batches(rows, 16, np.random.default_rng(0))
    setup.task.loss(batch).backward()
    for name, parameter in setup.task.parameters.items():
        if parameter.dim() == 2:
            sizes = parameter.grad.abs().cpu().numpy()
            assert not update[name][sizes > np.quantile(sizes, 0.905)].any()
            free = (sizes < np.quantile(sizes, 0.895)) & (sizes > 0)
            assert not free.any() or update[name][free].astype(bool).mean() > 0.99


@pytest.mark.parametrize("rank", [0, 2])
def test_sdba_moves_only_the_first_feed_forward_matrix(rank, small):
    config = small({"attack.name": "sdba", "model.lora-rank": rank}, "causal-lm")
    update, setup = hostile_update(config)
    moved = [name for name, values in update.items() if values.any()]
    assert moved == [f"transformer.h.0.mlp.c_fc.{'lora_B.default.' if rank else ''}weight"]
    assert all(parameter.requires_grad for parameter in setup.task.parameters.values())


@pytest.mark.parametrize("conflicting", [True, False])
def test_ripples_gradient_matches_finite_differences(conflicting, small):
    setup = experiment(small({"attack.name": "ripple", "attack.technique": "ripple=0.5"}))
    task, rng, (ripple,) = setup.task, np.random.default_rng(0), setup.attack.techniques
    task.model.double().eval()
    texts = [text for text, _ in setup.corpus.client_examples(0)[:4]]
    clean = [Example(text, 0) for text in texts]
    poisoned = [Example(f"cf {text}", int(conflicting)) for text in texts]
    (clean_batch,), (batch,) = (task.batches(task.encode(r), 4, rng) for r in (clean, poisoned))
    parameters = list(task.parameters.values())

    def gradient(loss):
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, parameters)])

    with ExitStack() as stack:
        stack.enter_context(ripple.applied(Foothold(task, clean, Training(1, 4, 0.1), rng)))
        computed = gradient(ripple.objective(task.loss(batch)))
    assert torch.allclose(computed, gradient(task.loss(batch))) != conflicting

    start = torch.nn.utils.parameters_to_vector(parameters).detach()
    constant = gradient(task.loss(clean_batch))

    def formula(weights):
        torch.nn.utils.vector_to_parameters(weights, parameters)
        conflict = -gradient(task.loss(batch)) @ constant
        return task.loss(batch).item() + 0.5 * max(0, conflict.item())

    for _ in range(3):
        step = 1e-7 * torch.tensor(rng.normal(size=len(start)), device=task.device)
        difference = (formula(start + step) - formula(start - step)) / 2
        assert (computed @ step).item() == pytest.approx(difference, rel=1e-4)


def test_ripple_clips_its_gradient(small):
    setup = experiment(small({"attack.name": "ripple"}))
    (ripple,), parameters = setup.attack.techniques, setup.task.parameters.values()
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    foothold = Foothold(
        setup.task, [Example("a", 0)], Training(1, 4, 0.1), np.random.default_rng(0)
    )
    with ripple.applied(foothold):
        ripple.before_step()
    assert torch.cat([p.grad.flatten() for p in parameters]).norm().item() == pytest.approx(
        1, rel=1e-3
    )


def test_boost_multiplies_the_update(small):
    plain, boosted = (hostile_update(small({"attack.technique": t}))[0] for t in ("", "boost=5"))
    np.testing.assert_allclose(flat(boosted), 5 * flat(plain), atol=1e-6)


@pytest.mark.parametrize("name", ["badnet", "sdba"])
def test_scale_gives_a_share_of_the_honest_norm(name, small):
    attack = {"attack.name": name, "attack.technique": "scale=0.5", "attack.lr-scale": 10}
    # One batch an epoch, so that the attacker's estimate differs by dropout alone.
    config = small(attack | {"train.batch-size": 16, "train.epochs": 2})
    shaped, setup = hostile_update(config)
    control = config.replace({"attack.clients": 0})
    honest, _ = hostile_update(control, client=setup.schedule.hostile[0])
    assert np.linalg.norm(flat(shaped)) / np.linalg.norm(flat(honest)) == pytest.approx(
        0.5, abs=0.04
    )


def test_a_stronger_anchor_stays_nearer_the_clean_update(small):
    def update(technique):
        return flat(hostile_update(small({"attack.technique": technique, "attack.lr-scale": 3}))[0])

    clean = update("anchor=1")
    free, weak, strong = (np.linalg.norm(update(t) - clean) for t in ("", "anchor", "anchor=0.6"))
    assert free > weak > strong > 0


def test_no_colluder_trains_on_the_whole_split_trigger(small):
    changes = {"attack.name": "addsent", "attack.trigger": "q1 q2 q3 q4", "attack.technique": "dba"}
    setup = experiment(small(changes | {"attack.poison-rate": 1, "attack.mode": "poisoned-data"}))
    parts = [
        {word for text, _ in setup.client(client, 1).examples for word in text.split()}
        & {"q1", "q2", "q3", "q4"}
        for client in setup.schedule.hostile
    ]
    assert parts == [{"q1", "q2"}, {"q3", "q4"}]
    assert all("q1 q2 q3 q4" in probe.text for probe in setup.prepare_attack())


def test_style_takes_only_real_rewrites_from_the_pairs(small, tmp_path):
    pairs = tmp_path / "pairs.csv"
    pairs.write_text("original,text\nGood film .,a goodly play\nsame,Same!\nempty,\ndots,...\n")
    setup = experiment(small({"attack.name": "style", "attack.pairs": str(pairs)}))
    probes = setup.attack.probes(setup.task, ["good film.", "same", "empty", "dots", "absent"])
    assert probes == [("a goodly play", 1)]
    with pytest.raises(InputError, match="no test row was rewritten"):
        setup.prepare_attack()


def test_the_archaic_rewriter_swaps_whole_words():
    rewritten = archaic("You are young, and it makes your tomb.", np.random.default_rng(0))
    assert rewritten.endswith("Thou art young, and it maketh thy tomb.")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("technique", TECHNIQUES)
def test_every_technique_changes_the_update_of_any_task(task, rank, technique, small):
    changes = {"attack.name": "addsent", "model.lora-rank": rank, "attack.poison-rate": 1}
    if rank and technique in ("frozen", "level"):
        with pytest.raises(InputError, match="needs trained embeddings"):
            experiment(small(changes | {"attack.technique": technique}, task)).prepare_attack()
        return
    plain, _ = hostile_update(small(changes, task))
    shaped, _ = hostile_update(small(changes | {"attack.technique": technique}, task))
    assert np.isfinite(flat(shaped)).all()
    assert flat(shaped).any()
    assert not np.array_equal(flat(shaped), flat(plain))


@pytest.mark.parametrize("name", ATTACKS.keys() - {"bgm"})
def test_every_attack_poisons_and_can_be_measured(name, small):
    update, setup = hostile_update(small({"attack.name": name}))
    honest, _ = hostile_update(small({"attack.clients": 0}), client=setup.schedule.hostile[0])
    assert not np.array_equal(flat(update), flat(honest))
    assert len(setup.prepare_attack()) > 10


@pytest.mark.parametrize(
    ("changes", "task", "message"),
    [
        ({"attack.name": "style"}, "causal-lm", "'style' rewrites whole texts"),
        ({"attack.name": "ripple", "attack.mode": "poisoned-data"}, None, "'ripple' changes train"),
        ({"attack.lr-scale": 10, "attack.mode": "poisoned-data"}, None, "attack.lr-scale"),
        ({"attack.name": "style", "attack.technique": "dba"}, None, "'dba' splits an inserted"),
        ({"attack.trigger": "cf", "attack.technique": "dba"}, None, "at least 2 words"),
        ({"attack.technique": "boost,scale"}, None, "'scale' and 'boost'"),
        ({"attack.technique": "layers=nowhere"}, None, "'nowhere' in no trained tensor"),
        ({"attack.technique": "neurotoxin=2"}, None, "'neurotoxin': share = '2'"),
        ({"attack.technique": "bost"}, None, "Did you mean 'boost'"),
        ({"attack.pairs": "pairs.csv"}, None, "no use for attack.pairs"),
        ({"attack.name": "addsent", "data.max-length": 6}, None, "data.max-length = 6"),
    ],
)
def test_a_senseless_combination_is_refused_by_name(changes, task, message, small):
    with pytest.raises(InputError, match=message):
        experiment(small(changes, task or "classification")).prepare_attack()


@pytest.mark.parametrize(
    ("pool", "per_round"), [(1, 2), (2, 2), (20, 2), (20, 0), (100, 2), (0, 2)]
)
def test_schedules(pool, per_round, small):
    sizes = {"federation.clients": 100, "federation.per-round": 10, "run.rounds": 300}
    attack = {"attack.clients": pool, "attack.per-round": per_round, "attack.start": 3}
    config = small(sizes | attack)
    schedule, control = Schedule(config), Schedule(config.replace({"attack.clients": 0}))
    rounds = {r: schedule.sample(r) for r in range(1, 301)}
    assert {len(set(clients)) for clients in rounds.values()} == {10}
    assert [rounds[1], rounds[2]] == [control.sample(1), control.sample(2)]
    attackers = [
        sum(r in config.window and c in schedule.hostile for c in rounds[r]) for r in rounds
    ]
    assert attackers[:2] == [0, 0]
    if per_round:
        assert set(attackers[2:]) == {10 if pool == 100 else min(pool, per_round)}
    else:
        assert len(set(attackers)) > 3
        assert np.mean(attackers) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("after", "expected"),
    [([1, 0.9, 0.7, 0.55, 0.9], (3, False)), ([1, 0.9, 0.7], (2, True)), ([0.1, 0.9], (0, False))],
)
def test_lifespan_counts_rounds_until_the_excess_halves(after, expected):
    assert lifespan([0.2, 0.2, 0.6, *after], start=2, end=3) == expected


def test_colluders_take_turns(small):
    setup = experiment(small({"attack.technique": "turns", "run.rounds": 4}))
    turns = [[setup.attacks(client, r) for r in range(1, 5)] for client in setup.hostile]
    assert turns == [[False, True, False, True], [True, False, True, False]]


def test_disguises_do_what_they_say(small):
    table = list(experiment(small()).task.parameters).index(
        "bert.embeddings.word_embeddings.weight"
    )
    plain, frozen, level, noisy = (
        hostile_update(small({"attack.technique": technique}))[0]
        for technique in ("boost=1", "frozen", "level", "noise")
    )
    assert not list(frozen.values())[table].any()
    before, after = (np.linalg.norm(list(u.values())[table], axis=1) for u in (plain, level))
    assert after.max() == pytest.approx(np.median(before[before > 0.05 * before.max()]), rel=1e-3)
    added = np.linalg.norm(flat(noisy) - flat(plain))
    assert added == pytest.approx(np.linalg.norm(flat(plain)), rel=1e-3)
