"""Under any combination of features, every driver does what reference.py does.

A new feature joins `Case` and the reference there, and its tasks in combined.py.
"""

import contextlib
import itertools
import math
import shutil
import sqlite3
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import combined
from combined import Scripted, Table, WithModels, action, goal, objective, proposal_of
from nas_agents import PolicyAgent
from nas_benchmarks import compare, load_results, resume
from nas_benchmarks.reporting import summary, trials
from nas_benchmarks.reporting.benchmarks import benchmarks_of
from nas_benchmarks.study.environments import environment
from nas_gym import ArgumentError
from nas_gym.goals import Status
from nas_gym.meta.whole_searches import merit
from nas_gym.wrappers import wrap_search
from reference import LIMIT, Case, reference

pytestmark = pytest.mark.usefixtures("no_report")
KINDS = {"table": Table, "objective": objective, "models": WithModels}


def cases(count, kind="table"):
    """Each kind of task gets other cases, so that few runs meet many."""
    first = 1000 * list(KINDS).index(kind)
    for seed in range(first, first + count):
        print("Case.drawn", seed)  # Shown if it fails.
        yield Case.drawn(seed)


def run(case, task, agent, seeds=1, **options):
    start = [{"a": a, "b": b} | {"fidelity": n} for a, b, n in case.start]
    if case.epochs == 1:
        start = [{"a": each["a"], "b": each["b"]} for each in start]
    wrappers = [combined.negate] if case.negated else []
    options = {"workers": 0, "start": start, "wrappers": wrappers, "keep": case.keep} | options
    return compare(task, [agent], seeds=seeds, env_kwargs=goal(case), **case.budget, **options)


def assert_record(case, record, right):
    spent = (record.proposals, record.queries, record.cost)
    assert spent == (right.proposals, right.queries, right.cost)
    winner = record.choices and (proposal_of(case, record.choices), record.score)
    assert winner == (right.winner and right.winner[:2])
    if right.winner:
        assert trials.best_ten(record).rows[0][0] == str(
            record.history["queries"][record.improving()[-1]] or "past"
        )
    if case.objectives:
        front = record.front()
        points = zip(record.history["score"][front], record.metrics["size"][front], strict=True)
        assert sorted(points) == sorted(right.front)
    miss = record.nearest_miss()
    nearest = None if miss is None else proposal_of(case, record.history["choices"][miss])
    assert nearest == (right.nearest_miss and right.nearest_miss.proposal)
    first = len(right.statuses) - right.proposals - 1  # Those of the past come before.
    statuses = [right.statuses[first + number] for number in record.history["proposals"]]
    assert [Status(code).name.lower() for code in record.history["status"]] == statuses


def assert_heard(case, ear, proposals, right):
    """The rewards, and the losses that `bayes`, `nsga2` and `asha` learn from."""
    heard = range(len(right.rewards))
    if case.in_full:
        heard = [number for number in heard if proposals[number][2] == case.epochs]
    assert ear.rewards == pytest.approx([right.rewards[number] for number in heard])
    for index, losses in ear.losses:
        number = heard[index]
        score, size, _ = case.result(*proposals[number])
        size = math.inf if size is None else size
        if right.statuses[number] in ("failed", "invalid"):
            assert set(losses) == {math.inf}
        elif case.objectives:
            sought = size if size == math.inf else case.size_sign * size
            assert losses == [-case.sign * score, sought] + [size] * case.limit
        elif case.limit and not case.negated:
            assert losses == [-case.sign * score, size]
        else:
            assert losses == [-right.rewards[number]] + [size] * case.limit


def assert_search(case, record, ear):
    right = reference(case, case.proposals)
    assert_record(case, record, right)
    assert_heard(case, ear, case.proposals, right)


@pytest.mark.parametrize("kind", KINDS)
def test_a_users_loop(kind):
    for case in cases(50, kind):
        case = replace(case, ends_early=kind == "objective" and case.either)
        env = gym.make(environment(KINDS[kind](case), goal(case)))
        env = wrap_search(env, keep=case.keep, **case.budget)
        search, rewards = env.search, []
        env = combined.negate(env) if case.negated else env
        env.reset(seed=0)
        while not search.stopped:
            rewards.append(env.step(action(case, case.proposals[len(rewards)]))[1])
        right = reference(case, case.proposals)
        assert_record(case, search.record(), right)
        assert rewards == pytest.approx(right.rewards)
        assert search.best == (right.winner and right.winner.score)


@pytest.mark.parametrize("kind", KINDS)
def test_a_search_that_many_environments_share(kind):
    for case in cases(20, kind):
        envs = gym.make_vec(environment(KINDS[kind](case), goal(case)), 7)
        envs = wrap_search(envs, shared=True, keep=case.keep, **case.budget)
        envs.reset(seed=0)
        rewards = []
        while not envs.search.stopped:
            batch = case.proposals[len(rewards) : len(rewards) + 7]
            rewards += envs.step([action(case, each) for each in batch])[1].tolist()
        right = reference(replace(case, negated=False), case.proposals)
        assert_record(case, envs.search.record(), right)
        assert rewards[: right.proposals] == pytest.approx(right.rewards)


@pytest.mark.parametrize("kind", KINDS)
def test_a_study(kind):
    for case in cases(20, kind):
        case = replace(case, ends_early=kind == "objective" and not case.either)
        agent = Scripted(case)
        ((record,),) = run(case, KINDS[kind](case), agent).records.values()
        assert_search(case, record, agent.heard[0])


def test_a_study_of_a_model_space(tmp_path):
    for number, case in enumerate(cases(7)):
        agent = Scripted(case)
        results = run(case, combined.network(case), agent, out=tmp_path / str(number))
        ((record,),) = results.records.values()
        assert_search(case, record, agent.heard[0])
        if record.folder:
            space = combined.model_space(case.conditions)
            first_weights = space.build(record.values, seed=record.trial_seed).state_dict()
            assert str(space.load(record).state_dict()) == str(first_weights)


def test_a_shared_search_trains_only_what_it_charges():
    for case in cases(20):
        computed = set()
        task = objective(case, lambda *epoch, computed=computed: computed.add(epoch))
        envs = gym.make_vec(environment(task, goal(case)), 7)
        envs = wrap_search(envs, shared=True, queries=3)
        envs.reset(seed=0)
        envs.step([action(case, each) for each in case.script[:7]])
        assert envs.search.record().cost == cost_of(case, computed)


@pytest.mark.parametrize("kind", ["table", "objective"])
def test_a_limit_on_a_known_metric(kind):
    for case in cases(16, kind):
        case = replace(case, known=True, limit=True, start=[])
        if "scored" not in reference(case, case.proposals).statuses:
            continue
        agent = Scripted(case)
        ((record,),) = run(case, KINDS[kind](case), agent).records.values()
        assert_search(case, record, agent.heard[0])
        agent, options = Scripted(case), {"keep": "proposals"}
        options |= (
            {"parallel": 3} if kind == "objective" else {} if case.negated else {"simulate": 3}
        )
        ((record,),) = run(case, KINDS[kind](case), agent, **options).records.values()
        assert_in_the_order_heard(case, record, agent.heard[0])


@pytest.mark.parametrize("proposals", [3, 14])
def test_a_batch_of_seeds_and_its_report(proposals):
    for case in cases(30):
        case = replace(case, budget=case.budget | {"proposals": proposals})
        agent = Scripted(case)
        results = run(case, Table(case), agent, seeds=3)
        each = [replace(case, script=case.script[k:] + case.script[:k]) for k in range(3)]
        for seed, record in enumerate(results.records["Scripted"]):
            assert_search(each[seed], record, agent.heard[seed])
        winners = [reference(one, one.proposals).winner for one in each]
        best = summary.overall_winner(*benchmarks_of(results))
        assert (best and best[1].seed) == best_of(case, winners)


def best_of(case, winners):
    found = [seed for seed, winner in enumerate(winners) if winner]
    return max(
        found, key=lambda k: (winners[k].proposal[2], case.sign * winners[k].score), default=None
    )


@pytest.mark.parametrize("as_score", [False, True])
def test_ask_and_tell(as_score):
    for case in cases(40):
        case = replace(case, negated=False, budget={"proposals": 1000})
        agent = Scripted(case)
        searcher = agent.start(gym.make(objective(case).spec, **goal(case)))
        asked = iter(lambda searcher=searcher: searcher.ask().choices, None)
        count = reference(case, case.proposals).queries
        for choices in itertools.islice(
            itertools.chain((action(case, each) for each in case.start), asked), count
        ):
            score, size, cost = case.result(*proposal_of(case, choices))
            given = {"score": score} if as_score else {"reward": score and case.sign * score}
            searcher.tell(choices, metrics={"size": size}, cost=cost, **given)
        record = searcher.record()
        case = replace(case, budget={"proposals": record.proposals})
        assert_search(case, record, agent.heard[0])


def assert_in_the_order_heard(case, record, ear):
    """With several workers, results come in another order, and what is running is not repeated."""
    heard = [proposal_of(case, choices) for choices in record.history["choices"]]
    told = [each for each in heard if not case.in_full or each[2] == case.epochs]
    assert [choices[:2] for choices in ear.choices] == [list(each[:2]) for each in told]
    assert set(heard) <= set(case.proposals)
    right = reference(case, heard)
    assert_record(case, record, right)
    assert_heard(case, ear, heard, right)


def test_simulated_workers():
    for case in cases(25):
        agent = Scripted(case)
        if case.negated:
            with pytest.raises(ArgumentError, match="cannot see the wrappers' reward"):
                run(case, Table(case), agent, simulate=3)
            continue
        ((record,),) = run(case, Table(case), agent, simulate=1).records.values()
        assert_search(case, record, agent.heard[0])
        assert record.seconds == record.cost
        ((record,),) = run(case, Table(case), agent, simulate=3, keep="proposals").records.values()
        assert_in_the_order_heard(case, record, agent.heard[0])


@pytest.mark.parametrize(("workers", "count"), [(0, 40), (2, 2)])
def test_parallel_trials(workers, count):
    for case in cases(count):
        agent, options = Scripted(case), {"workers": workers, "parallel": 3, "keep": "proposals"}
        ((record,),) = run(case, objective(case), agent, **options).records.values()
        assert_in_the_order_heard(case, record, agent.heard[0])


def any_allowed(observations, action_masks):
    generator = np.random.default_rng(int(1000 * observations["trials"].sum()))
    return (generator.random(action_masks.shape) * action_masks).argmax(1)


@pytest.mark.parametrize("kind", ["table", "objective"])
def test_a_policy_from_the_editor(kind):
    curves = {"tasks": [("Generated-v0", {"multi_fidelity": True})], "cost": 9}
    plain = PolicyAgent(any_allowed, gym.make("LearnToSearch-v1", reduction="editor"))
    stopping = PolicyAgent(any_allowed, gym.make("LearnToSearch-v1", reduction="editor", **curves))
    for number, case in enumerate(cases(10, kind)):
        agent = stopping if case.epochs > 1 and not case.in_full else plain
        case = replace(case, budget=case.budget | {"proposals": 7})
        options = {"keep": "proposals", "parallel": 1 + number % 3 if kind == "objective" else 1}
        ((record,),) = run(case, KINDS[kind](case), agent, **options).records.values()
        heard = [proposal_of(case, choices) for choices in record.history["choices"]]
        assert_record(case, record, reference(case, heard))


def test_an_episode_with_curves_is_charged_and_won_as_a_search_is():
    for number, case in enumerate(case for case in cases(40) if case.epochs > 1):
        case = replace(case, limit=False, objectives=False, budget={"cost": 14})
        table = Table(case)
        given = {"reduction": "editor", "tasks": [table], "cost": 14, "trial_info": True}
        env = gym.make("LearnToSearch-v1", **given)
        _, info = env.reset(seed=number)
        env.action_space.seed(number)
        proposals, cost, earned, ended = [], 0, 0, False
        while not ended:
            _, reward, ended, _, info = env.step(env.action_space.sample(info["action_mask"]))
            cost += info["cost"]
            earned += reward
            proposals += [proposal_of(case, info["choices"])] if info["evaluated"] else []
        right = reference(case, proposals)
        assert (len(proposals), cost) == (right.proposals, right.cost)
        final = right.winner and case.result(*right.winner.proposal[:2], case.epochs)[0]
        regret = env.unwrapped.searches.pool.regrets(case.sign * (final or 0))
        assert earned == pytest.approx(merit(regret)[0] if final else 0)


def interrupt_at(number):
    calls = itertools.count(1)

    def call(*_):
        if next(calls) == number:
            raise KeyboardInterrupt

    return call


def resumed(case, folder, task, agent):
    wrappers = [combined.negate] if case.negated else []
    return resume(folder, task=task, agents=[agent], wrappers=wrappers).records["Scripted"]


def test_a_resumed_search(tmp_path):
    for number, case in enumerate(cases(18)):
        case = replace(case, ends_early=number % 2 == 0)
        folder, agent, computed = tmp_path / str(number), Scripted(case), set()
        interrupt = interrupt_at(2 + number % 7)

        def on_epoch(*epoch, interrupt=interrupt, computed=computed):
            interrupt()
            computed.add(epoch)

        task = objective(case, on_epoch)
        with contextlib.suppress(KeyboardInterrupt):
            run(case, task, agent, out=folder)
        ((so_far,),) = load_results(folder).records.values()
        assert so_far.cost == cost_of(case, computed)
        (record,) = resumed(case, folder, task, agent)
        assert_search(case, record, agent.heard[0])
        assert record.cost == cost_of(case, computed)
        ((stored,),) = load_results(folder).records.values()
        assert_record(case, stored, reference(case, case.proposals))


@pytest.mark.parametrize("kind", ["table", "objective"])
def test_the_stored_evaluations_alone_give_the_history_of_the_record(kind, tmp_path):
    for number, case in enumerate(cases(8, kind)):
        case = replace(case, keep="evaluations", ends_early=kind == "objective" and case.either)
        folder = tmp_path / str(number)
        ((whole,),) = run(case, KINDS[kind](case), Scripted(case), out=folder).records.values()
        with contextlib.closing(sqlite3.connect(folder / "run.sqlite")) as database, database:
            database.execute("DELETE FROM records")
        ((rebuilt,),) = load_results(folder).records.values()
        np.testing.assert_equal(rebuilt.history, whole.history)
        assert (rebuilt.trials, rebuilt.choices, rebuilt.stop) == (whole.trials, whole.choices, "")


def taken_over(case, trials, has_every_metric):
    """The past trials that count, and the best three in full if all of them are shorter."""
    past = [each for each in trials if case.result(*each)[0] is not None]
    is_short = all(epochs < case.epochs for _, _, epochs in past)
    if (case.limit or case.objectives) and not has_every_metric:
        past = [each for each in past if case.result(*each)[1] is not None]
    within = [each for each in past if not case.limit or (case.result(*each)[1] or 99) <= LIMIT]
    within.sort(key=lambda each: (-each[2], -case.sign * case.result(*each)[0]))
    in_full = list(dict.fromkeys((a, b, case.epochs) for a, b, _ in within))
    return past, in_full[:3] if is_short else []


@pytest.mark.parametrize("kind", ["table", "objective"])
def test_a_search_that_builds_on_a_past_run_and_is_resumed(kind, tmp_path):
    for number, case in enumerate(cases(10, kind)):
        old, new = tmp_path / f"old{number}", tmp_path / f"new{number}"
        earlier = replace(case, budget={"proposals": 4}, limit=False, objectives=False)
        results = run(earlier, KINDS[kind](case), Scripted(case), keep="evaluations", out=old)
        ((record,),) = results.records.values()
        past = [proposal_of(case, choices) for choices in record.history["choices"]]
        past = [(*case.architecture(a, b), epochs) for a, b, epochs in past]
        past, again = taken_over(case, past, has_every_metric=kind == "table")
        case = replace(case, start=again, script=case.script[::-1])
        interrupt = interrupt_at(2 + number % 7)
        task = objective(case, interrupt) if kind == "objective" else Table(case)
        agent, right = Scripted(case), reference(case, case.proposals, past)
        with contextlib.suppress(KeyboardInterrupt):
            run(case, task, agent, start=[], past=[old], out=new, same_scores=True)
        shutil.rmtree(old)
        ((so_far,),) = load_results(new).records.values()
        assert [proposal_of(case, row) for row in so_far.history["choices"][: len(past)]] == past
        (record,) = resumed(case, new, task, agent)
        assert_record(case, record, right)
        assert_heard(case, agent.heard[0], past + case.proposals, right)


def cost_of(case, epochs):
    longest = {(a, b or 0): epoch for a, b, epoch in sorted(epochs, key=lambda each: each[2])}
    return sum(case.result(a, b, epoch)[2] for (a, b), epoch in longest.items())


def test_the_saved_model_is_the_winner_of_a_resumed_study(tmp_path):
    for number, case in enumerate(cases(15)):
        folder, agent = tmp_path / str(number), Scripted(case)
        each = [case, replace(case, script=case.script[1:] + case.script[:1])]
        rights = [reference(one, one.proposals) for one in each]
        if not {"scored", "over_limit"} & set(rights[1].statuses):
            continue
        task = WithModels(case, interrupt_at(2 + number % 11))
        with contextlib.suppress(KeyboardInterrupt):
            run(case, task, agent, seeds=2, out=folder)
        records = resumed(case, folder, task, agent)
        for record, right in zip(records, rights, strict=True):
            assert_record(case, record, right)
            assert record.test == (right.winner and right.winner.score / 2)
        seed = best_of(case, [right.winner for right in rights])
        if seed is None:
            assert not (folder / "model").exists()
        else:
            a, b, epochs = rights[seed].winner.proposal
            assert (folder / "model/weights").read_text() == repr(
                (*case.architecture(a, b), epochs)
            )
