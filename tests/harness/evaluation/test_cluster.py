import signal
import socket
import sys
from importlib.util import find_spec

import pytest

from crossvein import InputError
from harness.bench.dask_cluster import run_dask_cluster
from harness.evaluation import cluster
from tests.harness.support import run_evaluation
from tests.support.environment import ROOT, require_available


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """The address and workers of a cluster, and the path of the file that makes a worker kill itself."""
    require_available(find_spec("distributed"), "the cluster extra")
    directory = tmp_path_factory.mktemp("cluster")
    environment = {"KILL_TOKEN": str(directory / "kill"), "PYTHONPATH": f"{ROOT}:{directory}"}
    with run_dask_cluster(directory, 2, environment) as (address, workers):
        yield address, workers, directory / "kill"


def test_results_are_identical_although_a_worker_is_killed(scheduler, simulated_directory, tmp_path):
    address, workers, kill_token = scheduler
    kill_token.touch()
    (tmp_path / "corrupt.png").touch()
    (tmp_path / "plus-fr").symlink_to(simulated_directory / "plus-fr")
    header, *rows = (simulated_directory / "manifest.csv").read_text().splitlines()
    (tmp_path / "manifest.csv").write_text("\n".join([header, *rows[:12], "corrupt.png,plus-fr,1,x,1,1"]))
    arguments = ["--matcher", "tests.harness.matchers:KillsWorker", "--matcher", "elastic", "--no-images"]
    run_evaluation(tmp_path, tmp_path / "cluster", *arguments, "--scheduler", address)
    run_evaluation(tmp_path, tmp_path / "local", *arguments, "--jobs", 1)
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    for name in ("scores.csv", "metrics.json"):
        assert (tmp_path / "cluster" / name).read_text() == (tmp_path / "local" / name).read_text()


@pytest.mark.parametrize("is_on_worker", [False, True])
def test_matcher_must_be_the_same_on_the_workers(
    scheduler, simulated_directory, tmp_path, monkeypatch, is_on_worker
):
    name = "shadowed_matcher" if is_on_worker else "local_matcher"
    source = (ROOT / "tests/harness/matchers.py").read_text()
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    if is_on_worker:
        (scheduler[2].parent / f"{name}.py").write_text(source + "# edited")
    with pytest.raises(InputError, match="has version" if is_on_worker else "cannot load the matcher"):
        run_evaluation(
            simulated_directory, tmp_path, "--matcher", f"{name}:MeanRow", "--scheduler", scheduler[0]
        )


@pytest.mark.parametrize(
    "template",
    [
        "tcp://127.0.0.1:{port}",
        "http://127.0.0.1:{port}",
        "tcp://127.0.0.1:{port}x",
        "tls://127.0.0.1:{port}",
    ],
    ids=["not listening", "unknown scheme", "malformed port", "no certificates"],
)
def test_unusable_address_is_an_error(monkeypatch, template):
    require_available(find_spec("distributed"), "the cluster extra")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = template.format(port=reserved.getsockname()[1])
        with pytest.raises(InputError, match="cannot connect"), cluster.connect_cluster(address):
            pass


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with (
        pytest.raises(InputError, match=r"uv tool install --python 3.14 '.\[cluster\]'"),
        cluster.connect_cluster("unused"),
    ):
        pass
