"""Sends one request of a simulated user or a judge, under the same limits as a lane's turn."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from workspace.client import costs
from workspace.client.provider_request import ProviderRequest
from workspace.common.errors import BadInput
from workspace.connections.endpoint import Endpoint
from workspace.llm.types import Reply, Request
from workspace.run_types import AuxiliaryUsage
from workspace.runs.execution import metered_request
from workspace.runs.execution.concurrency_limit import acquire_slot
from workspace.runs.execution.metered_request import Permit

# A cost limit reserves the highest possible cost, which is otherwise the model's whole output.
MAX_TOKENS = 4096

PermitSource = Callable[[Endpoint, str], AbstractAsyncContextManager[Permit]]


def _record_usage(
    usage: AuxiliaryUsage, exchange: ProviderRequest, reply: Reply | None, cost: float | None
) -> None:
    endpoint = exchange.endpoint
    usage["requests"] += exchange.attempts
    if cost is not None:
        usage["cost"] += cost
        usage["highest_cost"] = max(usage["highest_cost"] or 0.0, cost)
    elif exchange.attempts and not (endpoint.local or endpoint.simulated):
        error_kind = reply.error.kind if reply and reply.error else None
        usage["requests_without_cost"] += costs.is_billable(exchange.status, error_kind)


async def request_reply(
    endpoint: Endpoint,
    request: Request,
    usage: AuxiliaryUsage,
    max_retries: int,
    acquire_permit: PermitSource | None,
) -> Reply:
    """Return a complete reply, or raise `BadInput`. `usage` also counts a cancelled request."""
    if endpoint.problem:
        raise BadInput(endpoint.problem)
    if not endpoint.local:
        request = replace(request, max_tokens=MAX_TOKENS)
    async with (
        acquire_permit(endpoint, usage["model"]) if acquire_permit else nullcontext() as permit
    ):
        exchange = await metered_request.prepare_provider_request(endpoint, request)
        if permit:
            await permit.wait_to_send(exchange)
        reply = cost = None
        try:
            async with acquire_slot(endpoint):
                reply, cost = await metered_request.send_request(
                    exchange, lambda events: None, max_retries, permit
                )
        finally:
            _record_usage(usage, exchange, reply, cost)
    if reply.error:
        raise BadInput(reply.error.message)
    if reply.stop == "length":
        raise BadInput("The reply was truncated at the token limit.")
    if reply.stop == "refusal" or reply.refusal:
        raise BadInput("The model refused to answer.")
    return reply
