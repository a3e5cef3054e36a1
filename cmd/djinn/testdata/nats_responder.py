"""A nats-py service that answers requests on "ask.>" with their own payload.

Usage: nats_responder.py URL. It prints "ready" once NATS has its subscription.
"""

import asyncio
import sys

import nats


async def main(url: str) -> None:
    client = await nats.connect(url)
    requests = await client.subscribe("ask.>")
    await client.flush()
    print("ready", flush=True)
    async for request in requests.messages:
        await request.respond(request.data)


asyncio.run(main(sys.argv[1]))
