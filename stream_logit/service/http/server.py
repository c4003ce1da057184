"""The HTTP server, on a thread of its own."""

import asyncio
import errno
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from stream_logit.errors import StreamLogitError
from stream_logit.service.http import metrics
from stream_logit.service.http.dashboard.routes import dashboard_routes
from stream_logit.service.http.predict import MAX_BODY_BYTES, RequestError, predict
from stream_logit.service.published import PublishedState

USUAL_PORT = 8000
MAX_CONNECTIONS = 1_000
REQUEST_SECONDS = 10.0
"""For the head of a request to arrive, and again for its body."""
_EXCHANGE_SECONDS = 60.0
"""For a request and its whole answer."""
_QUICK_BODY_BYTES = 64 << 10
_STARTING = "the service is starting"


class _TimedProtocol(H11Protocol):
    """Uvicorn waits for ever on a client that sends no head, or does not read the answer."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_timer(REQUEST_SECONDS, self._check_head)

    def on_response_complete(self) -> None:
        self._set_timer(REQUEST_SECONDS, self._check_head)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def _check_head(self) -> None:
        is_answering = self.cycle and not self.cycle.response_complete
        if is_answering or self.transport.get_write_buffer_size():
            self._set_timer(_EXCHANGE_SECONDS - REQUEST_SECONDS, self.transport.abort)
        else:
            self.transport.close()

    def _set_timer(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(seconds, action)


def application(published: PublishedState) -> Starlette:
    def scrape(_: Request) -> Response:
        if not (snapshot := published.snapshot()):
            return _error(503, _STARTING)
        return Response(metrics.render(snapshot), headers={"content-type": metrics.CONTENT_TYPE})

    async def healthz(_: Request) -> Response:
        return (
            _error(503, "the loop is stuck")
            if published.is_stuck
            else JSONResponse({"status": "alive"})
        )

    async def readyz(_: Request) -> Response:
        snapshot = published.snapshot()
        problem = snapshot.progress.problem if snapshot else _STARTING
        return _error(503, problem) if problem else JSONResponse({"status": "ready"})

    async def score(request: Request) -> Response:
        if not (scorer := published.scorer):
            return _error(503, _STARTING)
        explain = request.query_params.get("explain", "no").lower() not in ("0", "false", "no")
        try:
            body = await _read_body(request)
            if len(body) <= _QUICK_BODY_BYTES:
                answer = predict(scorer, body, explain)
            else:
                answer = await run_in_threadpool(predict, scorer, body, explain)
        except RequestError as error:
            return _error(error.status, str(error))
        return Response(answer, media_type="application/json")

    return Starlette(
        routes=[
            Route("/predict", score, methods=["POST"]),
            Route("/metrics", scrape),
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            *dashboard_routes(published),
        ]
    )


@contextmanager
def serving(published: PublishedState, host: str, port: int | None) -> Iterator[str]:
    """Yield the server's URL. Without a port, it takes the usual one or else any that is free."""
    config = uvicorn.Config(
        application(published),
        http=_TimedProtocol,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    listener = _listen(host, port)  # The server closes it.
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        if server.server_state.tasks:  # Shutdown is slow, so wait only for requests in hand.
            thread.join(3)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        cause = str(error.strerror).split(" (")[0]
        raise StreamLogitError(
            f"cannot listen on {host} port {port or USUAL_PORT}: {cause}; change --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


async def _read_body(request: Request) -> bytes:
    """Somewhat more than the limit is read and dropped, so that the sender can hear the answer."""
    body, size = bytearray(), 0
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            async for chunk in request.stream():
                size += len(chunk)
                if size > 8 * MAX_BODY_BYTES:
                    break
                if size <= MAX_BODY_BYTES:
                    body += chunk
    except TimeoutError:
        raise RequestError(408, f"the body did not arrive in {REQUEST_SECONDS:g} seconds") from None
    except ClientDisconnect:
        raise RequestError(400, "the request was cut off") from None
    if size > MAX_BODY_BYTES:
        raise RequestError(413, f"a request may hold {MAX_BODY_BYTES >> 20} MiB")
    return bytes(body)


def _error(status: int, cause: str) -> Response:
    return JSONResponse({"error": cause}, status, {"connection": "close"} if status == 408 else {})
