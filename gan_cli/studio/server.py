"""The web server of gan-studio. It serves the page and handles its requests one at a time."""

import logging
import secrets
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import flask
import pydantic
from flask.typing import ResponseReturnValue
from waitress.server import create_server
from werkzeug.exceptions import RequestEntityTooLarge

from gan_cli.config.requests import StudioRequest
from gan_cli.editing.editor import create_editor
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.writers import create_writer
from gan_cli.inference.writers.translation import TranslationWriter
from gan_cli.studio.backend import Backend, JsonResponse, Upload
from gan_cli.studio.editing_backend import EditingBackend
from gan_cli.studio.translation_backend import TranslationBackend
from gan_cli.utils.errors import TrainingError, UserError
from gan_cli.utils.log import logger
from gan_cli.utils.memory_errors import translate_memory_errors

HOST = "127.0.0.1"
MAX_UPLOAD_MEGABYTES = 64
FORM_OVERHEAD_BYTES = 2**16  # for the multipart framing and the other fields of an upload
CSRF_HEADER = "X-Studio"  # browsers do not let a page of another origin send a custom header
# The page loads nothing from other origins, and no other site may embed it in a frame.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; connect-src 'self' data:; frame-ancestors 'none'"
)


def serve_studio(model: TrainedModel, request: StudioRequest) -> None:
    """Run gan-studio: serve the page for `model` at `request.port` until interrupted."""
    token = secrets.token_urlsafe(24)
    app = create_app(create_backend(model), token)
    # Requests are meant to queue for the single thread, so waitress need not warn about it.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = create_server(app, host=HOST, port=request.port, threads=1)
    except OSError as error:
        raise UserError(
            f"port={request.port} cannot be bound: {error.strerror}. Use port=0 for any free port."
        ) from None
    url = f"http://{HOST}:{server.effective_port}/?token={token}"
    logger.info(f"Open {url} in a browser. Press Ctrl-C to stop.")
    server.run()


def create_backend(model: TrainedModel) -> Backend:
    """Return the translation backend for a translation model, and otherwise the editing backend."""
    writer = create_writer(model)
    if isinstance(writer, TranslationWriter):
        return TranslationBackend(writer.create_pipelines())
    return EditingBackend(create_editor(model), model)


def create_app(backend: Backend, token: str) -> flask.Flask:
    """Return an application that serves the page, and each endpoint of `backend` at /api/NAME.

    Every route requires `token`, because any account on this machine can connect to the port.
    """
    app = flask.Flask(__name__, static_folder="page", static_url_path="/page")
    # This prevents DNS rebinding, with which another site could read the responses.
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    app.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD_MEGABYTES * 2**20 + FORM_OVERHEAD_BYTES
    _register_error_handlers(app)
    _register_token_check(app, token)

    def describe_model() -> JsonResponse:
        return backend.describe_model() | {"max_upload_megabytes": MAX_UPLOAD_MEGABYTES}

    endpoints: dict[str, Callable[..., JsonResponse]] = {
        function.__name__: pydantic.validate_call(function)
        for function in [describe_model, *backend.get_endpoints()]
    }

    @app.get("/")
    def get_page() -> flask.Response:
        return app.send_static_file("studio.html")

    @app.post("/api/<name>")
    def call_endpoint(name: str) -> JsonResponse:
        if CSRF_HEADER not in flask.request.headers:
            flask.abort(HTTPStatus.FORBIDDEN)
        if name not in endpoints:
            flask.abort(HTTPStatus.NOT_FOUND)
        with translate_memory_errors():
            return endpoints[name](**_parse_form_fields(flask.request))

    @app.after_request
    def add_content_security_policy(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        return response

    return app


def _register_token_check(app: flask.Flask, token: str) -> None:
    """Make `app` require `token` in the query, or in the cookie that such a request sets."""

    def get_cookie_name() -> str:
        # Browsers share cookies between ports, and each port may have its own studio.
        return f"gan-studio-{flask.request.host.rpartition(':')[2]}"

    def is_valid_token(candidate: str) -> bool:
        return secrets.compare_digest(candidate.encode(), token.encode())

    @app.before_request
    def check_token() -> ResponseReturnValue | None:
        cookie_name = get_cookie_name()

        def set_token_cookie(response: Any) -> Any:
            response.set_cookie(cookie_name, token, httponly=True, samesite="Strict")
            return response

        if is_valid_token(flask.request.args.get("token", "")):
            flask.after_this_request(set_token_cookie)
        elif not is_valid_token(flask.request.cookies.get(cookie_name, "")):
            message = "The token is missing or outdated. Open the address that gan-studio printed."
            body = {"error": message} if flask.request.method == "POST" else message
            return body, HTTPStatus.FORBIDDEN
        return None


def _parse_form_fields(request: flask.Request) -> dict[str, Any]:
    """Return the text fields and the uploads of `request` as keyword arguments for an endpoint."""
    fields: dict[str, Any] = request.form.to_dict()
    if "amounts" in fields:
        fields["amounts"] = fields["amounts"].split(",")
    for key, file in request.files.items():
        fields[key] = Upload(file_name=file.filename or "photo", content=file.read())
    return fields


def _register_error_handlers(app: flask.Flask) -> None:
    """Make `app` answer anticipated errors with a JSON `error` message, which the page displays."""

    @app.errorhandler(UserError)
    def handle_user_error(error: UserError) -> ResponseReturnValue:
        return {"error": str(error)}, HTTPStatus.BAD_REQUEST

    @app.errorhandler(TrainingError)
    def handle_failure(error: TrainingError) -> ResponseReturnValue:
        return {"error": str(error)}, HTTPStatus.INTERNAL_SERVER_ERROR

    @app.errorhandler(pydantic.ValidationError)
    def handle_invalid_field(error: pydantic.ValidationError) -> ResponseReturnValue:
        details = error.errors()[0]
        return {"error": f"{details['loc'][0]}: {details['msg']}."}, HTTPStatus.BAD_REQUEST

    @app.errorhandler(RequestEntityTooLarge)
    def handle_oversized_upload(error: RequestEntityTooLarge) -> ResponseReturnValue:
        message = f"The file exceeds {MAX_UPLOAD_MEGABYTES} MB. Downscale or compress it."
        return {"error": message}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE
