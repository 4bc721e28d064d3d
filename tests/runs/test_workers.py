"""Real Ray, over loopback."""

import ipaddress
import os
import socket

import psutil
import pytest
import ray.cluster_utils
import torch

import gammacert
from gammacert.runs.cluster import Cluster
from gammacert.runs.ray_session import kept_local, ray_session

from samples import BRIGHTNESS_CODE, noise, project, run, save
from simulated_gpu import SimulatedGpu

DYING_CODE = f"""{BRIGHTNESS_CODE}
import os
from pathlib import Path

def dying():
    inner, writer, notes = model(), os.getpid(), Path(__file__).parent

    def forward(batch):
        if os.getpid() != writer:
            (notes / f"{{os.getppid()}}.node").touch()
            if batch.shape[2] == 5 and not (notes / "died").exists():
                (notes / "died").touch()
                os.kill(os.getpid(), 9)
        return inner(batch)

    return forward
"""


def test_local_workers_stay_on_loopback_and_give_the_records_of_one_process(tmp_path, monkeypatch):
    model, data = project(tmp_path)
    (data / "0/broken.png").write_text("no picture")
    drive, seen = Cluster.run, {}

    def watched(*arguments):
        for job in drive(*arguments):
            family = psutil.Process().children(recursive=True)
            sockets = [
                one for process in [psutil.Process(), *family] for one in process.net_connections()
            ]
            seen["hosts"] = {end.ip for one in sockets for end in (one.laddr, one.raddr) if end}
            seen["commands"] = " ".join(word for process in family for word in process.cmdline())
            yield job

    monkeypatch.setattr(Cluster, "run", watched)
    for name, workers in (("alone", 1), ("shared", 2)):
        words = ["--range", 0.8, 1.25, "--workers", workers, "--out", tmp_path / name]
        assert run("prove", model, data, *words).exit_code == 3
    alone, shared = (gammacert.load_run(tmp_path / name) for name in ("alone", "shared"))
    assert shared.records == alone.records and "2 Ray workers" in str(shared)
    assert (shared.folder / shared[2].counterexample["file"]).exists()
    addresses = map(ipaddress.ip_address, seen["hosts"])
    assert all((getattr(one, "ipv4_mapped", None) or one).is_loopback for one in addresses)
    assert "raylet" in seen["commands"] and "dashboard.py" not in seen["commands"]
    assert not ray.is_initialized()


@pytest.fixture(scope="module")
def two_nodes():
    with kept_local():
        cluster = ray.cluster_utils.Cluster()
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
        yield cluster.address
        cluster.shutdown()


def test_a_killed_worker_on_two_nodes_loses_and_doubles_nothing(two_nodes, tmp_path):
    (tmp_path / "model.py").write_text(DYING_CODE)
    for number in range(300):
        side = 5 if number == 150 else 4
        save(tmp_path / f"data/{number:03}.png", noise(side, side, 3, seed=number))
    inputs = f"{tmp_path}/model.py:dying", tmp_path / "data"
    shared = gammacert.certify(*inputs, ray=two_nodes, out=tmp_path / "run", passes=60, seed=0)
    assert (tmp_path / "died").exists() and len(list(tmp_path.glob("*.node"))) == 2
    assert (
        gammacert.load_run(shared.folder).records
        == gammacert.certify(*inputs, passes=60, seed=0).records
    )


def test_workers_without_the_writers_gpu_get_the_model_from_the_cpu(two_nodes):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 3))
    images, options = noise(4, 4, 4, 3), {"passes": 60, "seed": 0}
    expected = gammacert.certify(network, images, **options)
    with SimulatedGpu(count=2):
        found = gammacert.certify(network.cuda(), images, ray=two_nodes, **options)
        assert network[1].weight.is_cuda
        with pytest.raises(gammacert.UsageError, match="cannot be held to cuda:1"):
            gammacert.certify(network, images, ray=two_nodes, device="cuda:1", **options)
    assert found.records == expected.records and "Ray workers" in str(found)


@pytest.mark.parametrize(("visible", "wanted"), [(None, "1"), ("4,7", "7")])
def test_local_workers_see_only_the_gpu_that_was_asked_for(visible, wanted, monkeypatch):
    seen = []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(ray, "init", lambda *a, **k: seen.append(os.getenv("CUDA_VISIBLE_DEVICES")))
    with ray_session(None, 2, gpu=1):
        assert seen == [wanted]
    assert os.getenv("CUDA_VISIBLE_DEVICES") == visible


def test_a_dead_address_is_explained(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        done = run("scan", *project(tmp_path), "--ray", f"127.0.0.1:{ours.getsockname()[1]}")
    assert done.exit_code == 2 and "cannot be reached" in done.stderr
