"""A short task stores an object and reads it back, and ends."""

import asyncio

import obstore
from obstore.store import MemoryStore


async def main() -> None:
    store = MemoryStore()
    await obstore.put_async(store, "note", b"text")
    await (await obstore.get_async(store, "note")).bytes_async()


asyncio.run(main())
