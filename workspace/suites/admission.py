"""Admission control for a suite's requests: rate limits, the cost limit, and stopped models."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from workspace.client import costs
from workspace.client.provider_request import ProviderRequest
from workspace.comparison.error_causes import classify_error
from workspace.connections.endpoint import Endpoint
from workspace.llm.types import Reply
from workspace.suites.cost_limit import CostLimit, CostLimitReached
from workspace.suites.models import Result
from workspace.suites.rate_limiter import ProviderRateLimiter


class AdmissionController:
    """Holds the rate limiters, cost limit and stop state that all requests of one job share."""

    def __init__(
        self,
        result: Result,
        cost_limit: CostLimit | None,
        store_committed_cost: Callable[[float], Awaitable[object]],
    ) -> None:
        self.models: list[str] = [column["model"] for column in result.columns]
        self.cost_limit = cost_limit
        self.store_committed_cost = store_committed_cost
        self.stopping = asyncio.Event()
        self._limiters_by_provider: defaultdict[str, ProviderRateLimiter] = defaultdict(
            partial(
                ProviderRateLimiter, result.concurrency, result.requests_per_minute, self.stopping
            )
        )
        self.rate_limiters = [self.get_rate_limiter(model) for model in self.models]
        self.stop_reason = ""
        self.stopped_models: dict[str, str] = {}  # the reason, by model

    def get_rate_limiter(self, model: str) -> ProviderRateLimiter:
        return self._limiters_by_provider[model.partition("/")[0]]

    def is_model_stopped(self, model: str) -> bool:
        return self.stopping.is_set() or model in self.stopped_models

    def is_stopped(self, column: int) -> bool:
        return self.is_model_stopped(self.models[column])

    def describe_stops(self) -> str:
        sentences = [f"Stopped {model}: {reason}" for model, reason in self.stopped_models.items()]
        return " ".join([self.stop_reason, *sentences]).strip()

    @asynccontextmanager
    async def open_request(
        self, column: int, priority: int, endpoint: Endpoint, model: str
    ) -> AsyncIterator["RequestPermit"]:
        """`model` is that of `column`, or the simulated user or the judge of one of its lanes."""
        rate_limiter = self.get_rate_limiter(model)
        # Otherwise one column could occupy all of the connection's slots.
        rate_limiter.concurrency = min(rate_limiter.concurrency, endpoint.max_concurrency)
        async with AsyncExitStack() as exit_stack:
            permit = RequestPermit(self, model, exit_stack)
            permit.raise_if_stopped()
            await exit_stack.enter_async_context(rate_limiter.acquire_slot(column, priority))
            permit.raise_if_stopped()
            yield permit


class RequestPermit:
    """Implements `metered_request.Permit`. `exit_stack` releases what the request has acquired."""

    def __init__(
        self, admission: AdmissionController, model: str, exit_stack: AsyncExitStack
    ) -> None:
        self._admission, self._model, self._exit_stack = admission, model, exit_stack
        self._cost: float | None = None
        self._error_kind: str | None = None
        self._is_complete = False
        # The minimum charge for an incomplete reply. None: the cost limit does not apply.
        self._minimum_charge: float | None = None

    def raise_if_stopped(self) -> None:
        if self._admission.is_model_stopped(self._model):
            raise asyncio.CancelledError

    async def wait_to_send(self, exchange: ProviderRequest) -> None:
        if (limit := self._admission.cost_limit) and not exchange.endpoint.simulated:
            await self._reserve_cost(limit, exchange)
        await self.wait_for_rate_limit()

    async def wait_for_rate_limit(self) -> None:
        self.raise_if_stopped()
        await self._admission.get_rate_limiter(self._model).wait_for_rate_limit()
        self.raise_if_stopped()

    async def charge_failed_attempt(self, cost: float | None) -> bool:
        limit = self._admission.cost_limit
        if limit is None or self._minimum_charge is None:
            return True
        charge = max(self._minimum_charge, cost or 0.0)
        if not ((charge or self._model in limit.highest_costs) and limit.try_charge(charge)):
            return False
        await self._admission.store_committed_cost(limit.committed_cost)
        return True

    def record_reply(self, reply: Reply, cost: float | None) -> None:
        self._cost = cost
        self._is_complete = reply.error is None or reply.error.kind == "bad_call"
        if error := reply.error:
            self._error_kind = error.kind
            if classify_error({"kind": error.kind, "message": error.message}) == "account":
                self._admission.stopped_models.setdefault(self._model, error.message)

    async def _reserve_cost(self, limit: CostLimit, exchange: ProviderRequest) -> None:
        if exchange.endpoint.local and limit.highest_costs.get(self._model) == 0:
            return
        cost_bound = await asyncio.to_thread(
            costs.calculate_max_cost, exchange.endpoint, exchange.prepared
        )
        estimate = None
        if cost_bound is None:
            request = exchange.prepared.request
            estimate = await asyncio.to_thread(costs.estimate_cost, exchange.endpoint, request)
            await self._exit_stack.enter_async_context(limit.model_locks[self._model])
        amount = limit.highest_costs.get(self._model) if cost_bound is None else cost_bound
        self.raise_if_stopped()
        try:
            await limit.reserve_cost(amount)
        except CostLimitReached as error:
            self._admission.stop_reason = self._admission.stop_reason or str(error)
            self._admission.stopping.set()
            raise asyncio.CancelledError from None
        self._minimum_charge = max(amount or 0.0, estimate or 0.0)
        self._exit_stack.callback(
            self._release_cost, limit, exchange, amount, cost_bound is not None
        )
        # Stored before sending, so that a request lost in a crash counts after a resume.
        await self._admission.store_committed_cost(limit.committed_cost)

    def _release_cost(
        self,
        limit: CostLimit,
        exchange: ProviderRequest,
        amount: float | None,
        has_cost_bound: bool,
    ) -> None:
        cost, highest_costs = self._cost, limit.highest_costs
        if cost is None and not (
            exchange.attempts and costs.is_billable(exchange.status, self._error_kind)
        ):
            limit.release_reservation(amount, 0.0)
            return
        if not self._is_complete and self._minimum_charge:
            # The usage of a truncated reply omits most of its output.
            limit.release_reservation(amount, max(self._minimum_charge, cost or 0.0))
            if cost is None:
                return
        else:
            limit.release_reservation(amount, (amount or 0.0) if cost is None else cost)
        if cost is not None or exchange.endpoint.local:
            highest_costs[self._model] = max(highest_costs.get(self._model, 0.0), cost or 0.0)
        elif not (
            has_cost_bound or self._model in highest_costs or self._admission.stopping.is_set()
        ):
            reason = (
                "its cost is unknown, so the cost limit cannot be enforced. "
                "Set the connection's `prices`, or remove the limit."
            )
            self._admission.stopped_models.setdefault(self._model, reason)
