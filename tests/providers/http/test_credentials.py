import base64
import datetime as dt
import ipaddress
import logging
import ssl
import traceback
import uuid
from urllib.parse import parse_qsl

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import transport
from tests.support.web import Reply, rows

SECRET = "s3cr3t-value"


def count(url, **settings):
    return len(transport.get.reader(url, **settings).read())


def heard(site):
    text = "".join(f"{asked.target}{asked.headers}{asked.body}" for asked in site.asked)
    return SECRET in text or base64.b64encode(f"ana:{SECRET}".encode()).decode() in text


def session_with_secrets():
    session = requests.Session()
    session.headers["X-Team"], session.params = SECRET, {"k": SECRET}
    session.cookies["sid"], session.auth = SECRET, ("ana", SECRET)
    return session


CREDENTIALS = {
    "bearer": {"auth": {"type": "bearer", "token": SECRET + "\n"}},
    "basic": {"auth": {"type": "basic", "username": "ana", "password": SECRET}},
    "key in a header": {"auth": {"type": "api_key", "name": "X-K", "value": SECRET}},
    "key in a cookie": {"auth": {"type": "api_key", "value": SECRET, "location": "cookie"}},
    "key in the query": {"auth": {"type": "api_key", "value": SECRET, "location": "query"}},
    "key in params": {"params": {"api_key": SECRET}},
    "header": {"headers": {"X-Team": SECRET}},
    "auth object": {"auth": requests.auth.HTTPBasicAuth("ana", SECRET)},
    "session": {"session": session_with_secrets()},
}


@pytest.mark.parametrize("kind", CREDENTIALS)
@pytest.mark.parametrize("way", ["redirect", "next link"])
def test_credentials_stay_with_their_origin(serve, kind, way):
    def leave(asked):
        there = abroad.url + ("/" if kind == "session" else asked.target)
        if way == "redirect":
            return Reply(status=302, headers={"Location": there, "Set-Cookie": f"c={SECRET}"})
        return {"items": [], "next": there}

    abroad, home = serve({"items": rows(0, 2)}), serve(leave)
    assert count(home.url, **CREDENTIALS[kind]) == 2
    assert heard(home)
    assert not heard(abroad)


def test_a_key_goes_with_a_next_link_at_home(serve):
    site = serve({"items": rows(0, 1), "next": "/2"}, {"items": rows(1, 2)})
    assert count(site.url, **CREDENTIALS["key in the query"]) == 2
    assert site.asked[1].query == {"X-API-Key": SECRET}


def test_a_posted_body_is_not_redirected_abroad(serve):
    abroad = serve([])
    home = serve(Reply(status=307, headers={"Location": abroad.url}))
    with pytest.raises(transport.StoreError, match="redirects"):
        count(home.url, json={"password": SECRET})
    assert not abroad.asked


@pytest.mark.parametrize(
    "settings",
    [{"auth": {"type": "bearer", "token": "t0"}}, {"headers": {"Authorization": "Bearer t0"}}],
)
def test_explicit_auth_wins_over_netrc(serve, tmp_path, monkeypatch, settings):
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login ana password {SECRET}")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    site = serve(Reply(status=302, headers={"Location": "/moved"}), [])
    count(site.url, **settings)
    assert [asked.headers["Authorization"] for asked in site.asked] == ["Bearer t0"] * 2


@pytest.mark.parametrize("in_url", [False, True])
@pytest.mark.parametrize(
    "reply", [Reply({"message": f"bad code {SECRET}"}, 403), Reply(hang_up=True), b"<html>"]
)
def test_a_key_under_any_name_is_not_shown(serve, caplog, in_url, reply):
    caplog.set_level(logging.DEBUG)
    url = serve(reply).url + (f"/?zq={SECRET}" if in_url else "")
    reader = transport.get.reader(url, params=None if in_url else {"zq": SECRET}, retries=1)
    with pytest.raises(transport.TransportError) as failure:
        reader.read()
    shown = [*traceback.format_exception(failure.value), caplog.text, repr(reader)]
    assert SECRET not in "".join([*shown, repr(reader.endpoint.options)])


def test_a_header_with_a_line_break_is_refused_and_not_shown(serve):
    with pytest.raises(transport.SettingsError, match="line break") as failure:
        count(serve([]).url, headers={"X-Team": f"{SECRET}\r\nX-Other: 1"})
    assert SECRET not in str(failure.value)


class Issuer:
    """Each token is good for `uses` requests, and each refresh token for one."""

    def __init__(self, uses, **answer):
        self.uses, self.answer, self.left, self.grants = uses, answer, {}, []

    def token(self, asked):
        form = dict(parse_qsl(asked.body.decode()))
        stale = form.get("refresh_token", f"r{len(self.grants)}") != f"r{len(self.grants)}"
        if stale or form.get("client_secret") != SECRET:
            return Reply({"error": "invalid_grant", "error_description": SECRET}, 400)
        self.grants.append(form["grant_type"])
        self.left[f"Bearer access-{len(self.grants)}"] = self.uses
        number = len(self.grants)
        return {"access_token": f"access-{number}", "refresh_token": f"r{number}", **self.answer}

    def api(self, asked):
        if self.left.get(token := asked.headers["Authorization"], 0) <= 0:
            return Reply(status=401)
        self.left[token] -= 1
        return rows(start := asked.number("offset"), min(start + 2, 40))


def oauth(site, **more):
    client = {"client_id": uuid.uuid4().hex, "client_secret": SECRET}
    return {"type": "oauth2", "token_url": site.url, **client, **more}


@pytest.mark.parametrize("grant", ["client_credentials", "refresh_token"])
def test_oauth2_tokens_are_renewed_in_mid_read(serve, grant):
    issuer = Issuer(uses=6)
    auth = oauth(serve(issuer.token), **({"refresh_token": "r0"} if "refresh" in grant else {}))
    api = serve(issuer.api)
    reader = transport.get.reader(api.url, auth=auth, paginate={"type": "offset"}, concurrency=2)
    assert list(reader.read()["id"]) == list(reader.read(params={"a": 1})["id"]) == list(range(40))
    assert set(issuer.grants) == {grant}
    assert not heard(api)


def test_an_oauth2_token_is_renewed_before_it_expires(serve):
    issuer = Issuer(uses=99, expires_in=1e-6)
    auth = oauth(serve(issuer.token))
    count(serve(issuer.api).url, auth=auth, paginate={"type": "offset"}, limit=4)
    assert len(issuer.grants) == 2


def test_an_oauth2_client_may_have_to_use_basic(serve):
    issuer = serve(
        lambda a: {"access_token": "t1"} if a.headers["Authorization"] else Reply(status=401)
    )
    assert count(serve(rows(0, 1)).url, auth=oauth(issuer)) == 1


def test_an_oauth2_refusal_names_its_reason_and_no_secret(serve):
    auth = oauth(serve(Issuer(1).token), refresh_token="spent")
    with pytest.raises(transport.StoreError, match="invalid_grant") as failure:
        count(serve([]).url, auth=auth)
    assert SECRET not in str(failure.value)


def certificate(path):
    """A self-signed certificate for 127.0.0.1, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), dt.datetime.now(dt.UTC)
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    day = dt.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName([address]), False).sign(
        key, hashes.SHA256()
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


def test_tls_is_verified_with_a_private_ca_and_a_client_certificate(serve, tmp_path):
    server, client = certificate(tmp_path / "server.pem"), certificate(tmp_path / "client.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client)
    tls.load_cert_chain(server)
    tls.verify_mode = ssl.CERT_REQUIRED
    url = serve(rows(0, 2), tls=tls).url
    with pytest.raises(transport.StoreError, match="TLS.*verify="):
        count(url, cert=client)
    with pytest.raises(transport.StoreError):
        count(url, verify=server, retries=0)
    assert count(url, verify=server, cert=client) == 2


def test_a_proxy_carries_the_request(serve):
    origin, proxy = serve([]), serve(rows(0, 2))
    assert count(origin.url + "/a", proxies={"http": proxy.url}) == 2
    assert [asked.target for asked in proxy.asked] == [origin.url + "/a"]
