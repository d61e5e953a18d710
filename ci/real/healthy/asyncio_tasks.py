"""An event loop waits for threads and for a child process."""

import asyncio


async def main() -> None:
    loop = asyncio.get_running_loop()
    child = await asyncio.create_subprocess_exec("echo", "done", stdout=asyncio.subprocess.PIPE)
    squares = await asyncio.gather(*(loop.run_in_executor(None, pow, k, 2) for k in range(40)))
    assert sum(squares) == 20540
    assert (await child.communicate())[0] == b"done\n"


asyncio.run(main())
