"""WebDAV, SFTP and S3 servers on loopback."""

import secrets
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.support.processes import absent, free_port, program, server, server_folder

USER, PASSWORD = "ana", "p@ss: /%word-4711"


@contextmanager
def _rclone(protocol, *arguments):
    rclone, port = program("rclone"), free_port()
    with server_folder() as folder:
        root = folder / "served"
        root.mkdir()
        command = [rclone, "serve", protocol, root, "--addr", f"127.0.0.1:{port}"]
        command += ["--user", USER, "--pass", PASSWORD, "--dir-cache-time", "0s", *arguments]
        with server(command, folder, port, user={}, env={"XDG_CACHE_HOME": str(folder)}):
            yield SimpleNamespace(port=port, root=root)


@pytest.fixture(scope="session")
def webdav_server():
    """Serves the paths that Nextcloud does."""
    with _rclone("webdav", "--baseurl", f"/remote.php/dav/files/{USER}") as running:
        yield running


@pytest.fixture(scope="session")
def sftp_server(tmp_path_factory):
    import paramiko

    key, path = paramiko.ECDSAKey.generate(), tmp_path_factory.mktemp("sftp") / "host_key"
    key.write_private_key_file(str(path))
    with _rclone("sftp", "--key", path, "--authorized-keys", "") as running:
        running.key = key
        yield running


@pytest.fixture(scope="session")
def s3_server():
    from importlib.util import find_spec

    if find_spec("moto") is None:
        absent("moto is not installed")
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with server_folder() as folder, server(command, folder, port, user={}):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def nextcloud_settings(webdav_server):
    url, folder = f"http://127.0.0.1:{webdav_server.port}", secrets.token_hex(4)
    return {"provider": "nextcloud", "url": url, "uid": USER, "token": PASSWORD, "folder": folder}


@pytest.fixture
def sftp_settings(sftp_server):
    return {
        "path": f"sftp://{USER}@127.0.0.1:{sftp_server.port}/{secrets.token_hex(4)}/",
        "password": PASSWORD,
        "host_key": sftp_server.key.fingerprint,
        "storage_options": {"allow_agent": False, "look_for_keys": False},
    }


@pytest.fixture
def s3_settings(s3_server):
    import requests

    bucket = f"study-{secrets.token_hex(4)}"
    requests.put(f"{s3_server}/{bucket}", timeout=60).raise_for_status()
    keys = {"access_key": "dummy-access-key", "secret_key": "dummy-secret-key"}
    place = {"bucket": bucket, "region": "us-east-1", "endpoint_url": s3_server}
    return {"provider": "s3", **keys, **place}


@pytest.fixture
def nextcloud_environment(nextcloud_settings):
    return {"CLOUD_URL": nextcloud_settings["url"], "CLOUD_TOKEN": PASSWORD}
