"""The settings of the three file providers. Each comes down to one `Address`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote, unquote, urlsplit

from pydantic import BeforeValidator, PositiveFloat, SkipValidation, model_validator

from transport.formats.base import FormatOptions
from transport.options import Secret

_WEBDAV_SCHEMES = {"webdav": "http", "dav": "http", "webdavs": "https", "davs": "https"}


@dataclass(frozen=True)
class Address:
    """A path in a file system, and the arguments that fsspec makes the file system from."""

    protocol: str
    path: str
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)


def _path_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def _several(names: Any) -> Any:
    return (names,) if isinstance(names, str) else names


def _plain(secret: Secret | None) -> str | None:
    return None if secret is None else secret.get_secret_value()


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


class FolderOptions(FormatOptions):
    """What the three providers share."""

    source_column: str | None = None
    """The name of a column to add, which holds each row's file."""
    partition_by: Annotated[tuple[str, ...], BeforeValidator(_several)] = ()
    """Columns that a writer turns into Hive-style folders, such as `year=2024`."""
    storage_options: SkipValidation[dict[str, Any] | None] = None
    """Further arguments for the fsspec file system."""
    timeout: PositiveFloat = 60
    """The seconds to wait for a server, or for another writer to finish with a file."""

    def address(self) -> Address:
        raise NotImplementedError

    def _s3(self, path: str, **arguments: Any) -> Address:
        waits = {"connect_timeout": self.timeout, "read_timeout": self.timeout}
        return self._at("s3", path, config_kwargs=waits, **arguments)

    def _webdav(self, url: str, path: str, user: str | None, password: str | None) -> Address:
        auth = None if user is None else (user, password or "")
        return self._at("webdav", path.lstrip("/"), base_url=url, auth=auth, timeout=self.timeout)

    def _at(self, protocol: str, path: str, /, **arguments: Any) -> Address:
        return Address(protocol, path, _given(**arguments) | (self.storage_options or {}))


class FileOptions(FolderOptions):
    path: Annotated[str, BeforeValidator(_path_text)]
    """A file, a folder, a glob, or a URL such as `s3://…`, `sftp://…` or `webdavs://…`."""
    username: str | None = None
    """The account on an SFTP or WebDAV server, if the URL names none."""
    password: Secret | None = None
    """That account's password."""
    host_key: str | None = None
    """The SFTP server's `SHA256:…` fingerprint, if it is not in `~/.ssh/known_hosts`."""

    def location(self) -> str:
        return self.path

    def address(self) -> Address:
        scheme, is_url, rest = self.path.partition("://")
        if not is_url or scheme == "file":
            given = rest if is_url else self.path
            slash = "/" if given.endswith(("/", os.sep)) else ""
            return Address("file", Path(given).expanduser().absolute().as_posix() + slash)
        if scheme in {"s3", "s3a"}:
            return self._s3(rest)
        if scheme not in {"sftp", "ssh", *_WEBDAV_SCHEMES}:
            return self._at(scheme, self.path)
        # `?` and `#` belong to the path here, as a glob or as part of a name.
        authority, _, path = rest.partition("/")
        server = urlsplit(f"//{authority}")
        user = self.username or (server.username and unquote(server.username))
        password = _plain(self.password) or (server.password and unquote(server.password))
        if scheme in _WEBDAV_SCHEMES:
            url = f"{_WEBDAV_SCHEMES[scheme]}://{authority.rpartition('@')[2]}"
            return self._webdav(url, unquote(path), user, password)
        return self._at(
            "sftp",
            f"/{unquote(path)}",
            host=server.hostname,
            port=server.port,
            username=user,
            password=password,
            host_key=self.host_key,
            timeout=self.timeout,
        )


class S3Options(FolderOptions):
    bucket: str
    """The bucket."""
    file: str = ""
    """An object's key, a prefix that ends with `/`, or a glob."""
    access_key: Secret | None = None
    """The access key id. Without it, the AWS environment variables and files are used."""
    secret_key: Secret | None = None
    """The secret access key."""
    session_token: Secret | None = None
    """The token that goes with temporary keys."""
    region: str | None = None
    """The bucket's region."""
    endpoint_url: str | None = None
    """The address of a store other than Amazon's, such as MinIO."""

    @model_validator(mode="after")
    def _both_keys(self) -> Self:
        if (self.access_key is None) != (self.secret_key is None):
            raise ValueError("give access_key and secret_key together")
        return self

    def location(self) -> str:
        return f"s3://{self.bucket}/{self.file.lstrip('/')}"

    def address(self) -> Address:
        return self._s3(
            f"{self.bucket}/{self.file.lstrip('/')}",
            key=_plain(self.access_key),
            secret=_plain(self.secret_key),
            token=_plain(self.session_token),
            endpoint_url=self.endpoint_url,
            client_kwargs=_given(region_name=self.region),
        )


class NextcloudOptions(FolderOptions):
    url: str
    """The server, such as `https://cloud.example.org`."""
    uid: str
    """The account."""
    token: Secret
    """An app password of that account."""
    folder: str = ""
    """A folder among the account's files."""
    file: str = ""
    """A file or a glob in that folder. Without it, the folder itself is meant."""

    def location(self) -> str:
        return f"{self.url.rstrip('/')}/{self._path()}"

    def address(self) -> Address:
        url = self.url.rstrip("/")
        if "/remote.php/" not in url:
            url += f"/remote.php/dav/files/{quote(self.uid, safe='@')}"
        return self._webdav(url, self._path(), self.uid, _plain(self.token))

    def _path(self) -> str:
        return f"{self.folder.strip('/')}/{self.file.lstrip('/')}".lstrip("/")
