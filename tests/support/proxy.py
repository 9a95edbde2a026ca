"""A TCP proxy on loopback, which can partition its clients from the broker."""

import asyncio
import contextlib


class TcpProxy:
    def __init__(self, target_port):
        self._target_port, self._tasks = target_port, set()
        self._is_passing = asyncio.Event()
        self._is_passing.set()
        self.drops_replies = False
        self.on_reply = lambda data: None

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept_client, "127.0.0.1", 0)
        self.url = f"mqtt://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.reset_connections()
        await self._server.wait_closed()

    def pause(self):
        """Hold all traffic back, without closing any connection."""
        self._is_passing.clear()

    def resume(self):
        self._is_passing.set()

    async def reset_connections(self):
        """Close the connections, and lose the traffic that was held back."""
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _accept_client(self, reader, writer):
        task = asyncio.create_task(self._relay_connection(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _relay_connection(self, client_reader, client_writer):
        with contextlib.suppress(OSError):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
            with contextlib.closing(server_writer):
                async with asyncio.TaskGroup() as task_group:
                    task_group.create_task(self._copy_bytes(client_reader, server_writer, is_reply=False))
                    task_group.create_task(self._copy_bytes(server_reader, client_writer, is_reply=True))

    async def _copy_bytes(self, reader, writer, is_reply):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                await self._is_passing.wait()
                if is_reply and self.drops_replies:
                    continue
                writer.write(data)
                if is_reply:
                    self.on_reply(data)
