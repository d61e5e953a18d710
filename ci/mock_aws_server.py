"""Serves moto on a free loopback port, which it prints."""

from __future__ import annotations

from typing import Any

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

moto = DomainDispatcherApplication(create_backend_app)
answers: dict[str, Any] = {}


def serve(environ: Any, start_response: Any) -> Any:
    """On a busy machine, the provider can lose an answer and ask again. moto alone would then act twice."""
    request = Request(environ)
    call = request.headers.get("Amz-Sdk-Invocation-Id")
    if request.method != "POST" or call is None:
        return moto(environ, start_response)
    if call not in answers or answers[call].status_code != 200:
        answers[call] = Response.from_app(moto, environ, buffered=True)
    return answers[call](environ, start_response)


server = make_server("127.0.0.1", 0, serve, threaded=True)
print(server.port, flush=True)
server.serve_forever()
