"""The HTTP server: its routes, its limits, and the watch for a new version of the model."""

import asyncio
import logging
import signal
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from tcv_keras.errors import InputError, option
from tcv_keras.process.memory import give_back_freed_memory
from tcv_keras.serving import metrics, protocol
from tcv_keras.serving.batcher import Batcher
from tcv_keras.serving.served import Served, stamp

_LOG = logging.getLogger(__name__)
MOST_BYTES = 2**20
BODY_SECONDS = HEADER_SECONDS = 5.0
_HEALTH_SECONDS = 10.0
_LONG_TEXT = 2000  # A request with a text of more characters than this waits only for others like it.
_MOST_REQUESTS = 256
_WATCH_SECONDS = 1.0

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Server:
    """Serves the run or file at `path` under a `name`. `load` is told the version before, or 0, and gives the next."""

    def __init__(self, path: Path, name: str, load: Callable[[int], Served]) -> None:
        self._path, self._name, self._load = path, name, load
        self._stamp, self._served = stamp(path), load(0)
        self._short_texts, self._long_texts, self._requests = Batcher(), Batcher(), 0
        self._metrics = metrics.Metrics()
        self._metrics.version.set_function(lambda: self._served.version)
        self._have_asked: set[web.RequestHandler] = set()

    async def run(self, host: str, port: int) -> None:
        """Answers until the process is told to stop, and then finishes the requests that it has."""
        app = web.Application(client_max_size=MOST_BYTES, middlewares=[self._recorded, _errors_as_json])
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._metrics_page)
        for model in ("/v1/models/{name:[^/:]+}", r"/v1/models/{name}/versions/{version:\d+}"):
            app.router.add_get(model, self._status)
            app.router.add_get(f"{model}/metadata", self._metadata)
            app.router.add_post(f"{model}:predict", self._predict)
        silent = logging.Logger("aiohttp", logging.CRITICAL)  # Its log of a malformed request would quote the request.
        runner = web.AppRunner(app, access_log=None, logger=silent, handler_cancellation=True, keepalive_timeout=75)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, OverflowError) as error:
            advice = f"Choose another {option('port')} or {option('host')}."
            raise InputError(
                f"Cannot listen at {host}:{port} ({getattr(error, 'strerror', error)}). {advice}"
            ) from None
        stopped = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        assert runner.server is not None
        watching = [*map(asyncio.create_task, (self._watch(), self._close_silent_connections(runner.server)))]
        print(f"Listening at http://{host}:{runner.addresses[0][1]}/v1/models/{self._name}", flush=True)
        try:
            await stopped.wait()
        finally:
            for task in watching:
                task.cancel()
            await runner.cleanup()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                if (found := stamp(self._path)) == self._stamp:
                    continue
                self._stamp = found  # A version that fails to load is tried again when more of it has arrived.
                served = await asyncio.to_thread(self._load, self._served.version)
                if stamp(self._path) == found:  # Otherwise it may be made of the files of two versions.
                    self._served = served
                    _LOG.info("Now serving version %d.", served.version)
                del served
            except Exception as error:  # Whatever is wrong with the new version, the old one can go on.
                _LOG.warning("Still serving version %d. %s", self._served.version, error)
            await asyncio.sleep(_WATCH_SECONDS)
            give_back_freed_memory()

    async def _close_silent_connections(self, server: web.Server) -> None:
        """aiohttp limits the wait for a connection's later headers, but not for its first."""
        while True:
            earlier = set(server.connections)
            await asyncio.sleep(HEADER_SECONDS)
            for connection in earlier - self._have_asked:
                connection.force_close()
            self._have_asked &= set(server.connections)

    @web.middleware
    async def _recorded(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        self._have_asked.add(request.protocol)
        start, response = time.perf_counter(), await handler(request)
        if request.method == "POST":
            self._metrics.count_request(response.status, time.perf_counter() - start)
        return response

    async def _health(self, _: web.Request) -> web.Response:
        """Has the model answer a text, since a process that is alive may still be stuck."""
        served = self._served
        row = ("Are you there?",) * len(served.signatures[protocol.DEFAULT_SIGNATURE].inputs)
        try:
            await asyncio.wait_for(
                self._short_texts.outputs(served, protocol.DEFAULT_SIGNATURE, [row]), _HEALTH_SECONDS
            )
        except Exception:  # Whatever the cause, a load balancer must send its requests elsewhere.
            raise web.HTTPServiceUnavailable(text="The model does not answer.") from None
        return web.json_response(protocol.status(served.version))

    async def _metrics_page(self, _: web.Request) -> web.Response:
        return web.Response(body=self._metrics.page(), headers={"Content-Type": metrics.CONTENT_TYPE})

    def _model_for(self, request: web.Request) -> Served:
        version = request.match_info.get("version", str(self._served.version))
        if (request.match_info["name"], version) != (self._name, str(self._served.version)):
            raise web.HTTPNotFound(
                text=f"This server has only version {self._served.version} of the model {self._name}."
            )
        return self._served

    async def _status(self, request: web.Request) -> web.Response:
        return web.json_response(protocol.status(self._model_for(request).version))

    async def _metadata(self, request: web.Request) -> web.Response:
        served = self._model_for(request)
        return web.json_response(protocol.metadata(self._name, served.version, served.signatures))

    async def _predict(self, request: web.Request) -> web.Response:
        served = self._model_for(request)
        if (request.content_length or 0) > MOST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MOST_BYTES, request.content_length or 0)
        try:
            asked = protocol.Request.read(await asyncio.wait_for(request.read(), BODY_SECONDS), served.signatures)
        except TimeoutError:
            raise web.HTTPRequestTimeout(text=f"Send the whole request within {BODY_SECONDS:g} seconds.") from None
        except (InputError, web.RequestPayloadError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        if self._requests >= _MOST_REQUESTS:
            raise web.HTTPServiceUnavailable(text="Too many requests are waiting. Try again in a moment.")
        is_long = any(len(text) > _LONG_TEXT for row in asked.rows for text in row)
        batcher = self._long_texts if is_long or asked.signature != protocol.DEFAULT_SIGNATURE else self._short_texts
        self._requests += 1
        try:
            outputs = await batcher.outputs(served, asked.signature, asked.rows)
        finally:
            self._requests -= 1
        self._metrics.count_answers(outputs)
        return web.json_response(asked.response(outputs))


@web.middleware
async def _errors_as_json(request: web.Request, handler: _Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        return web.json_response({"error": error.text}, status=error.status)
    except Exception as error:
        _LOG.error("A request failed with %s.", type(error).__name__)  # The error's own message may quote a text.
        return web.json_response({"error": "The model could not answer this request."}, status=500)
