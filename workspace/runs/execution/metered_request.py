"""Sends one request under its connection's limits and budget, and prices it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Protocol

from workspace.client import costs, request_preparation, token_bounds
from workspace.client.provider_request import EventCallback, ProviderRequest
from workspace.common.errors import BadInput, LimitExceeded
from workspace.connections.endpoint import Endpoint
from workspace.llm.translate import PreparedRequest
from workspace.llm.types import Failure, Notice, Reply, Request, Usage
from workspace.providers import budgets
from workspace.runs.execution.concurrency_limit import acquire_slot
from workspace.runtime import db_executor

SHARED_MAX_TOKENS = 8192


class Permit(Protocol):
    """Controls one turn's request. Raising CancelledError stops the lane without sending it."""

    async def wait_to_send(self, exchange: ProviderRequest) -> None: ...

    async def wait_for_rate_limit(self) -> None:
        """Called before each retry."""

    async def charge_failed_attempt(self, cost: float | None) -> bool:
        """Charge a billable attempt before its retry, or return False if over budget."""

    def record_reply(self, reply: Reply, cost: float | None) -> None: ...


async def prepare_provider_request(endpoint: Endpoint, request: Request) -> ProviderRequest:
    return ProviderRequest(endpoint, await prepare_request(endpoint, request))


async def prepare_request(endpoint: Endpoint, request: Request) -> PreparedRequest:
    """Prepare `request`, within the restrictions that apply if `endpoint` is shared."""
    notices = []
    if endpoint.grant_id is not None and token_bounds.uses_vendor_tools(request):
        raise BadInput(
            "A shared connection runs no vendor tools, whether `features` or the model id enables "
            "them: no budget can bound their fees."
        )
    if (
        endpoint.grant_id is not None
        and costs.has_price_source(endpoint)
        and not request.max_tokens
    ):
        message = (
            f"max_tokens was set to {SHARED_MAX_TOKENS} to enforce the shared connection's budget."
        )
        notices.append(Notice("budget-cap", "/max_tokens", message))
        request = replace(request, max_tokens=SHARED_MAX_TOKENS)
    prepared = await request_preparation.prepare_request(request, endpoint)
    return replace(prepared, notices=(*notices, *prepared.notices)) if notices else prepared


async def _compute_cost(endpoint: Endpoint, usage: Usage | None) -> float | None:
    if endpoint.price_provider is None:
        return costs.calculate_cost(endpoint, usage)
    # The price list takes half a second to load, so do not block the event loop.
    pricing = asyncio.ensure_future(asyncio.to_thread(costs.calculate_cost, endpoint, usage))
    while not pricing.done():
        # The reply is complete and billed, so ignore cancellation.
        with suppress(asyncio.CancelledError):
            await asyncio.shield(pricing)
    return pricing.result()


@asynccontextmanager
async def _reserve_budget(
    exchange: ProviderRequest, grant_id: int
) -> AsyncIterator[budgets.Reservation]:
    """Reserve the cost of `exchange`. Requests with no cost bound run one at a time per grant."""
    endpoint, prepared = exchange.endpoint, exchange.prepared
    model = endpoint.profile.model
    max_cost = await asyncio.to_thread(costs.calculate_max_cost, endpoint, prepared)
    if max_cost is None:
        # A request that the client closes reports no usage, and is charged this amount.
        estimated_cost = await asyncio.to_thread(
            costs.estimate_cost, endpoint, prepared.request, prepared.request.max_tokens
        )
        async with acquire_slot(
            replace(endpoint, connection=f"grant:{grant_id}", max_concurrency=1)
        ):
            reservation = await db_executor.run_write(
                budgets.reserve_unbounded, grant_id, model, estimated_cost, is_local=endpoint.local
            )
            if reservation is not None:
                yield reservation
                return
    yield await db_executor.run_write(budgets.reserve_budget, grant_id, max_cost, model)


def _finalize_reservation(
    reservation: budgets.Reservation, exchange: ProviderRequest, reply: Reply, cost: float | None
) -> None:
    error_kind = reply.error.kind if reply.error else None
    is_billed = costs.is_billable(exchange.status, error_kind)
    # Writes are ordered, so this is stored before the turn and before the next reservation.
    # If it fails, the grant is charged what was reserved.
    write = db_executor.run_write(
        budgets.finalize_reservation,
        reservation,
        cost,
        sent=is_billed,
        complete=error_kind in (None, "bad_call"),
    )
    write.add_done_callback(asyncio.Future.exception)


async def _charge_failed_attempt(
    grant_id: int, reservation: budgets.Reservation, cost: float | None
) -> bool:
    """Charge the grant an extra reservation, never finalized. Return False if over budget."""
    amount = max((reservation.nanodollars or 0) / budgets.NANO, cost or 0.0)
    try:
        await db_executor.run_write(budgets.reserve_budget, grant_id, amount)
    except LimitExceeded:
        return False
    return True


async def send_request(
    exchange: ProviderRequest, emit: EventCallback, max_retries: int, permit: Permit | None = None
) -> tuple[Reply, float | None]:
    """Return the last attempt's reply, and the cost of all attempts if that reply's is known."""
    endpoint = exchange.endpoint
    reservation: budgets.Reservation | None = None
    failed_attempt_costs: list[float] = []

    async def approve_retry(reply: Reply) -> bool:
        """Charge a billable failed attempt, such as an error in a 200. False if over budget."""
        if not costs.is_billable(exchange.status, reply.error.kind if reply.error else None):
            return True
        cost = await asyncio.to_thread(costs.calculate_cost, endpoint, reply.usage)
        if permit and not await permit.charge_failed_attempt(cost):
            return False
        if (
            reservation
            and endpoint.grant_id is not None
            and not await _charge_failed_attempt(endpoint.grant_id, reservation, cost)
        ):
            return False
        failed_attempt_costs.append(cost or 0.0)
        return True

    async def run_exchange() -> tuple[Reply, float | None]:
        before_retry = permit.wait_for_rate_limit if permit else None
        reply = await exchange.send_with_retries(
            emit, max_retries=max_retries, before_retry=before_retry, approve_retry=approve_retry
        )
        return reply, await _compute_cost(endpoint, reply.usage)

    if endpoint.grant_id is None:
        reply, cost = await run_exchange()
    else:
        try:
            async with _reserve_budget(exchange, endpoint.grant_id) as reservation:
                reply, cost = await run_exchange()
                _finalize_reservation(reservation, exchange, reply, cost)
        except LimitExceeded as error:
            reply, cost = exchange.end_with_failure(Failure("budget", str(error)), emit), None
    if permit:
        permit.record_reply(reply, cost)
    return reply, None if cost is None else cost + sum(failed_attempt_costs)
