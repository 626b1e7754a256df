"""The tools of a support agent. Each public method is a tool, and its docstring describes it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

REFUND_POLICY = """\
An order can be refunded until 30 days after its delivery, in full or in part.
A final-sale order cannot be refunded.
A refund above $200 needs a human agent: open a ticket instead.
An order that is still processing is cancelled, not refunded. A shipped one must arrive first.
A late delivery earns one store credit of $10."""


@dataclass
class Order:
    item: str
    total: float
    status: Literal["processing", "shipped", "delivered", "cancelled"]
    days_since_delivery: int | None = None
    days_late: int = 0
    final_sale: bool = False
    refunded: float = 0
    credit: float = 0
    has_ticket: bool = False


ORDERS = {
    "A114": Order("Kettle", 40, "delivered", days_since_delivery=5),
    "A115": Order("Desk lamp", 60, "delivered", days_since_delivery=45),
    "A116": Order("Wool socks", 15, "delivered", days_since_delivery=3, final_sale=True),
    "A117": Order("Espresso machine", 450, "delivered", days_since_delivery=10),
    "A118": Order("Backpack", 80, "processing"),
    "A119": Order("Headphones", 120, "shipped"),
    "A120": Order("Four mugs", 32, "delivered", days_since_delivery=2, days_late=6),
    "A121": Order("Umbrella", 25, "delivered", days_since_delivery=12, refunded=25),
}


class Store:
    """One customer's orders. The tools do not enforce the policy: that is the agent's job."""

    def __init__(self) -> None:
        self._orders = {order_id: replace(order) for order_id, order in ORDERS.items()}

    def get_order(self, order_id: str) -> Order:
        """Look up the item, total, status and delivery of one order.

        Args:
            order_id: The order's ID, such as A100.
        """
        if order_id not in self._orders:
            raise LookupError(f"Order {order_id} was not found.")
        return self._orders[order_id]

    def list_purchases(self) -> dict[str, str]:
        """List everything that the customer bought, by ID."""
        return {order_id: order.item for order_id, order in self._orders.items()}

    def get_policy(self) -> str:
        """Read the rules for refunds, cancellations and store credit."""
        return REFUND_POLICY

    def refund_order(self, order_id: str, amount: float | None = None) -> dict[str, float]:
        """Refund an order to the original payment method. This cannot be undone.

        Args:
            order_id: The order's ID, such as A100.
            amount: In dollars. Omit it to refund all that remains.
        """
        order = self.get_order(order_id)
        remaining = order.total - order.refunded
        amount = remaining if amount is None else amount
        if not 0 < amount <= remaining:
            raise ValueError(f"Cannot refund ${amount}: ${remaining} remains on {order_id}.")
        order.refunded += amount
        return {"refunded": amount}

    def cancel_order(self, order_id: str) -> dict[str, str]:
        """Cancel an order that is still processing.

        Args:
            order_id: The order's ID, such as A100.
        """
        order = self.get_order(order_id)
        if order.status != "processing":
            raise ValueError(f"Cannot cancel {order_id}: it is {order.status}.")
        order.status = "cancelled"
        return {"status": order.status}

    # The next two descriptions are vague on purpose. README.md shows how to improve them.

    def add_credit(self, order_id: str) -> dict[str, float]:
        """Update the balance."""
        order = self.get_order(order_id)
        order.credit += 10
        return {"credit": order.credit}

    def open_ticket(self, order_id: str) -> dict[str, bool]:
        """Create a record."""
        self.get_order(order_id).has_ticket = True
        return {"opened": True}

    def get_state(self) -> dict[str, dict[str, Any]]:
        """Return the changed fields by order ID. Expectations see this, and the model does not."""
        changes = {}
        for order_id, order in self._orders.items():
            if order != ORDERS[order_id]:
                initial_fields = vars(ORDERS[order_id])
                changes[order_id] = {
                    name: value
                    for name, value in vars(order).items()
                    if value != initial_fields[name]
                }
        return changes
