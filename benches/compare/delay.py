"""delay.py PORT UPSTREAM_PORT MILLISECONDS: relays HTTP on loopback. It delays each request, and prints its method."""

import asyncio
import sys
from contextlib import suppress


async def relay(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    server, to_server = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))

    async def pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while chunk := await source.read(1 << 16):
                if source is client and chunk.startswith((b"GET /", b"PUT /", b"POST /", b"HEAD /", b"DELETE /")):
                    print(chunk.partition(b" ")[0].decode(), flush=True)
                    await asyncio.sleep(int(sys.argv[3]) / 1000)
                sink.write(chunk)
                await sink.drain()
        sink.close()

    await asyncio.gather(pump(client, to_server), pump(server, to_client))


async def main() -> None:
    await (await asyncio.start_server(relay, "127.0.0.1", int(sys.argv[1]))).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
