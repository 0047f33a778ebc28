"""Tests of the access checks and the input validation of gan-studio's server."""

import io
import socket
from pathlib import Path

import pytest

from gan_cli.cli import studio
from gan_cli.inference.model import load_model
from gan_cli.studio import backend, server

CSRF_HEADERS = {"X-Studio": "1"}


@pytest.fixture
def app(disc_run):
    return server.create_app(server.create_backend(load_model(Path("run"))), token="secret")


@pytest.fixture
def client(app):
    client = app.test_client()
    client.get("/?token=secret")
    return client


def test_every_route_requires_token(app):
    client = app.test_client()
    for query in ("", "?token=", "?token=secre", "?token=é"):
        for path in ("/", "/page/studio.js", "/page/studio.html", "/missing"):
            assert client.get(path + query).status_code == 403
        response = client.post(f"/api/describe_model{query}", headers=CSRF_HEADERS)
        assert response.status_code == 403
        assert "token" in response.json["error"]
        assert "Set-Cookie" not in response.headers

    cookie = client.get("/?token=secret").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=Strict" in cookie
    assert client.get("/page/studio.js").status_code == 200
    client.set_cookie(cookie.partition("=")[0], "outdated")
    assert client.get("/page/studio.js").status_code == 403


def test_out_of_memory_error_is_displayed(client, monkeypatch):
    def raise_memory_error(request):
        raise MemoryError

    monkeypatch.setattr(server, "_parse_form_fields", raise_memory_error)
    assert "Out of memory" in client.post("/api/open_image", headers=CSRF_HEADERS).json["error"]


def test_server_exposes_only_its_page_and_endpoints(client):
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
    for path in ("/photo.png", "/run/config.yaml", "/page/../server.py", "/page/%2e%2e/server.py"):
        assert client.get(path).status_code == 404
    for method_name in ("_commit_edit", "get_endpoints"):
        assert client.post(f"/api/{method_name}", headers=CSRF_HEADERS).status_code == 404

    url = "/api/describe_model"
    assert client.post(url, headers=CSRF_HEADERS).json["direction_count"] == 8
    assert client.post(url).status_code == 403
    assert client.post(url, headers=CSRF_HEADERS | {"Host": "a.example"}).status_code == 400


def test_invalid_uploads_and_fields_return_error_messages(client, monkeypatch):
    def get_error(endpoint, **fields):
        return client.post(f"/api/{endpoint}", headers=CSRF_HEADERS, data=fields).json["error"]

    def get_upload_error(content):
        return get_error("open_image", file=(io.BytesIO(content), "a.png"))

    photo_bytes = Path("photo.png").read_bytes()
    for content in (b"", b"some text", photo_bytes[:200]):
        assert "not an image" in get_upload_error(content)
    assert "exceeds 64 MB" in get_upload_error(bytes(65 * 2**20))
    assert get_error("open_image", file="photo.png").startswith("file:")  # a path is never opened
    assert "no longer open" in get_error("save_image", version_id="0-0")
    assert "amounts" in get_error("move_latent", version_id="0-0", amounts="nan")
    monkeypatch.setattr(backend, "MAX_UPLOAD_MEGAPIXELS", 0.001)
    assert "megapixels" in get_upload_error(photo_bytes)


def test_port_in_use_error_suggests_port_zero(disc_run, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert studio.main(["run=run", f"port={listener.getsockname()[1]}"]) == 2
    assert "port=0" in capsys.readouterr().err
