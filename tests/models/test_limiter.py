import asyncio

from rlm_mcp.models.limiter import Limiter


def test_an_endpoint_gets_a_few_calls_until_one_has_succeeded():
    async def admitted_before_and_after():
        limiter, admitted = Limiter(32), []

        async def call():
            async with limiter.slot() as number:
                admitted.append(number)
                await asyncio.Event().wait()

        calls = [asyncio.create_task(call()) for _ in range(50)]
        await asyncio.sleep(0)
        before = len(admitted)
        limiter.succeeded()
        await asyncio.sleep(0)
        for task in calls:
            task.cancel()
        return before, len(admitted)

    assert asyncio.run(admitted_before_and_after()) == (4, 32)
