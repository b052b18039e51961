"""An HTTP server on loopback, in a thread of its own."""

import asyncio
import socket
import threading

from aiohttp import web


def status(code, message="", **headers):
    body = {"kind": "Status", "code": code, "message": message}
    return web.json_response(body, status=code, headers={key.replace("_", "-"): text for key, text in headers.items()})


class Server:
    async def handle(self, request):
        raise NotImplementedError

    async def close(self):
        pass

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._start(listener))
        return self

    def __exit__(self, *_):
        self.run(self._runner.cleanup())
        self.run(self.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, listener):
        self._runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()
