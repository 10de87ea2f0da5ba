"""A Dask cluster of two worker processes, which share neither the test's home nor its folder."""

import os
from contextlib import contextmanager

import pytest

HOST = "127.0.0.1"


@contextmanager
def two_workers(folder):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=HOST,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{HOST}:0"},
        local_directory=str(folder),
        memory_limit=0,
        preload=[f"import os\nos.chdir({str(folder)!r})\n"],
        env={
            "HOME": str(folder),
            "DATA_TRANSPORT_REGISTRY_PATH": os.fspath(folder / "home"),
            "AWS_EC2_METADATA_DISABLED": "true",
        },
    ) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def dask_cluster(tmp_path_factory):
    with two_workers(tmp_path_factory.mktemp("workers")) as cluster:
        yield cluster


@pytest.fixture
def dask_client(dask_cluster):
    from distributed import Client

    with Client(dask_cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture
def dask_scheduler(dask_cluster):
    return {"SCHEDULER": dask_cluster.scheduler_address}
