"""Executors, forks, threads and Ctrl-C."""

import multiprocessing
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from common import MAIL, NETWORKS, PAPER, PAPER_LOG
from distributed import Client, LocalCluster

import bagwatch as bw

# Reached only if a job hangs.
TIMEOUT_SECONDS = 120


def evaluate_log(**sharding: Any) -> bw.Result:
    model = bw.load(PAPER)
    simulation = bw.simulate(model, 30, inspect=3, reimage=1)
    return bw.evaluate(model, simulation.events, simulation.truth, sweep={"miss": [0.1, 0.3]}, **sharding)


def analyse_network(**sharding: Any) -> bw.Result:
    model = bw.load(NETWORKS / "plant.bif")
    return bw.sensitivity(model, model.nodes[-1], **sharding)


STUDIES: dict[str, Callable[..., bw.Result]] = {
    "sensitivity": lambda **sharding: bw.sensitivity(bw.load(MAIL), "critical_root", trials=3001, seed=5, **sharding),
    "a network": analyse_network,
    "detection sensitivity": lambda **sharding: bw.sensitivity(bw.load(PAPER), events=PAPER_LOG, trials=11, **sharding),
    "evaluate": lambda **sharding: bw.evaluate(bw.load(PAPER), runs=123, inspect=2, reimage=1, **sharding),
    "the paper": lambda **sharding: bw.evaluate(bw.load(PAPER), paper=True, runs=3, steps=5, **sharding),
    "a log": evaluate_log,
}


@pytest.fixture(scope="module")
def client() -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("study", STUDIES)
def test_forked_pool_matches_local_result(study: str) -> None:
    # This starts the parent's threads, which the children then lack.
    expected = STUDIES[study]().data
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        assert STUDIES[study](executor=executor, parts=3).data == expected


@pytest.mark.parametrize("study", STUDIES)
def test_dask_workers_match_local_result(study: str, client: Client) -> None:
    def count_executed_tasks() -> list[int]:
        return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = count_executed_tasks()
    assert STUDIES[study](executor=client.get_executor()).data == STUDIES[study]().data
    assert [new > old for new, old in zip(count_executed_tasks(), before, strict=True)] == [True, True]


def test_dask_client_is_executor_and_propagates_errors(client: Client) -> None:
    assert STUDIES["evaluate"](executor=client, parts=2).data == STUDIES["evaluate"]().data
    with pytest.raises(bw.OptionError, match="did you mean `attacker`"):
        bw.sensitivity(bw.load(MAIL), "atacker", executor=client)


def test_thread_pool_matches_local_result() -> None:
    with ThreadPoolExecutor(3) as executor:
        assert STUDIES["sensitivity"](executor=executor, parts=40).data == STUDIES["sensitivity"]().data


def test_report_of_sharded_study_rejects_input_path(tmp_path: Path) -> None:
    log = tmp_path / "events.csv"
    log.write_text("step,node\n1,n1\n")
    with ThreadPoolExecutor(1) as executor:
        result = bw.sensitivity(bw.load(PAPER), events=log, trials=2, executor=executor, parts=2)
    with pytest.raises(bw.OptionError, match="it is the log file that was read"):
        result.save_report(log)


# Each would take minutes or more.
LONG_RUNNING_CALLS = {
    "detect": "bw.detect(ring, [], steps=9_000_000, history=False, engine='exact')",
    "explain": "bw.explain(ring, [], 'n0', steps=100_000, engine='exact')",
    "evaluate": "bw.evaluate(ring, runs=10**9, inspect=1)",
    "detection sensitivity": "bw.sensitivity(ring, events=[], steps=1000, trials=10**6)",
    "risk": "bw.risk(ring, engine='sampled', samples=10**14)",
    "samples": "bw.samples(ring, target='n3', epsilon=1e-4, trials=100_000, max_records=10**7)",
}
# The timer thread can print only if the call has released the GIL. The job borrows from the call, so the call
# cannot return before the job has stopped.
SCRIPT = """
import signal, threading, bagwatch as bw
signal.signal(signal.SIGINT, signal.default_int_handler)
ring = bw.Model(
    [{{"id": f"n{{index}}", "external": 0.01}} for index in range(18)],
    [{{"from": f"n{{index}}", "to": f"n{{(index + 1) % 18}}", "p": 0.1}} for index in range(18)],
    sensors=[{{"id": "ids", "miss": 0.5, "false_alarm": 0.01, "watches": "all"}}],
)
try:
    threading.Timer(0.2, print, ["running"]).start()
    {call}
except KeyboardInterrupt:
    print("stopped", bw.detect(ring, [], steps=2).probability.shape)
"""


@pytest.mark.parametrize("job", LONG_RUNNING_CALLS)
def test_sigint_cancels_job_and_next_job_succeeds(job: str) -> None:
    arguments = [sys.executable, "-u", "-Wignore", "-c", SCRIPT.format(call=LONG_RUNNING_CALLS[job])]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout is not None and child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=TIMEOUT_SECONDS) == ("stopped (2, 18)\n", "")
        finally:
            child.kill()
