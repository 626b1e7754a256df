import asyncio

import pytest

from workspace.suites.cost_limit import CostLimit, CostLimitReached


def test_open_reservation_of_unknown_amount_counts_as_highest_cost_of_any_model():
    async def reserve_during_first_request():
        limit = CostLimit(0.25, 0.0, {})
        await limit.reserve_cost(None)
        await limit.reserve_cost(None)
        limit.release_reservation(None, 0.1)
        limit.highest_costs["lab/a"] = 0.1
        third_reservation = asyncio.create_task(limit.reserve_cost(0.1))
        await asyncio.sleep(0)
        assert not third_reservation.done()
        limit.release_reservation(None, 0.1)
        await third_reservation

    with pytest.raises(CostLimitReached):
        asyncio.run(reserve_during_first_request())


def test_new_reservation_of_unknown_amount_counts_as_highest_cost_of_any_model():
    with pytest.raises(CostLimitReached, match=r"could cost \$0\.10"):
        asyncio.run(CostLimit(0.25, 0.2, {"lab/a": 0.1}).reserve_cost(None))
