"""The review page over HTTP, for this machine and for whoever has the printed address."""

import logging
import secrets
import socket
from typing import Any

from flask import Flask, Response, abort, request
from PIL import Image
from werkzeug.serving import BaseWSGIServer, make_server

from nlc.errors import InputError, NlcError, require
from nlc.reviewing.exhibits import jpeg
from nlc.serving.desk import Desk

HOST = "127.0.0.1"
NEIGHBOURS = 6


def listen(desk: Desk, port: int = 0) -> tuple[BaseWSGIServer, str]:
    """A server that has yet to `serve_forever`, and its address. Port 0 is any free one."""
    token = secrets.token_urlsafe(24)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # it would print every address, with the token
    try:
        with socket.create_server((HOST, port)) as bound:
            server = make_server(HOST, port, application(desk, token), threaded=True, fd=bound.fileno())
            return server, f"http://{HOST}:{bound.getsockname()[1]}/{token}/"
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}): choose another with --port") from error


def application(desk: Desk, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.url_value_preprocessor
    def check_token(_: str | None, values: dict[str, Any] | None) -> None:
        if not secrets.compare_digest((values or {}).pop("token", "").encode(), token.encode()):
            abort(403, "Open the whole address that nlc review printed.")

    @app.after_request
    def keep_private(response: Response) -> Response:
        response.headers["Cache-Control"] = "private, max-age=600" if request.endpoint == "picture" else "no-store"
        response.headers.update({"Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"})
        return response

    @app.errorhandler(NlcError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Response:
        return Response(str(error).encode(errors="backslashreplace"), 409, mimetype="text/plain")

    def sample() -> str:
        """Only an id of the run leads to a file. No part of a request is ever taken as a path."""
        return name if (name := request.args.get("id", "")) in desk.ledger.catalogue.places else abort(404)

    @app.get("/<token>/")
    def page() -> str:
        return desk.page()

    @app.get("/<token>/picture")
    def picture() -> Response:
        shown = desk.exhibits.show(sample(), max(0, request.args.get("side", 0, int)) or None)
        return Response(jpeg(shown, 95), mimetype="image/jpeg") if isinstance(shown, Image.Image) else abort(404)

    @app.get("/<token>/value")
    def value() -> dict[str, Any]:
        shown = desk.exhibits.show(sample(), 1)
        return {"value": None if isinstance(shown, Image.Image) else shown}

    @app.get("/<token>/neighbours")
    def neighbours() -> list[tuple[str, str]]:
        return desk.exhibits.neighbours([name := sample()], NEIGHBOURS).get(name, [])

    @app.post("/<token>/decisions")
    def decisions() -> dict[str, Any]:
        match request.get_json():
            case {"version": str(version), "changes": list(changes)}:
                require(all(map(_is_change, changes)), "a change is an id, and its decision before and after")
                return desk.exchange(version, changes)
        abort(400)

    @app.post("/<token>/update")
    def update() -> dict[str, Any]:
        desk.start_update()
        return {}

    return app


def _is_change(change: object) -> bool:
    match change:
        case [str(), str() | None, str() | None]:
            return True
    return False
