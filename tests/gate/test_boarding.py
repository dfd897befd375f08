import asyncio

from greenline.gate.landing.boarding import Boarding


def test_a_train_waits_until_each_expected_candidate_has_come_or_dropped_out():
    async def scene():
        boarding = Boarding()
        boarding.patience = 3600
        boarding.expect("A")
        waiting = asyncio.create_task(boarding.wait_for_expected(boarding.patience))
        boarding.expect("B")
        boarding.forget("A")
        assert not (await asyncio.wait([waiting], timeout=0))[0]
        boarding.forget("B")
        await waiting

    asyncio.run(scene())


def test_a_candidate_that_never_comes_holds_up_one_train_only():
    async def scene():
        boarding = Boarding()
        boarding.expect("A")
        await boarding.wait_for_expected(boarding.patience)
        boarding.patience = 3600
        waiting = asyncio.create_task(boarding.wait_for_expected(boarding.patience))
        assert (await asyncio.wait([waiting], timeout=0))[0]

    asyncio.run(scene())
