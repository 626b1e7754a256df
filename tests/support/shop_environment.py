"""An environment for tests of runs, with a scripted model that calls it."""

import json
import os
import time
from pathlib import Path


class Shop:
    def __init__(self, balance: int = 100, log_path: str = ""):
        if balance < 0:
            raise ValueError("balance must not be negative")
        self._balance = balance
        self._log_path = log_path

    def pay(self, amount: int) -> dict:
        """Subtract `amount` from the balance."""
        if amount > self._balance:
            raise ValueError("insufficient funds")
        if self._log_path:
            with Path(self._log_path).open("a") as log:
                log.write(json.dumps(amount) + "\n")
        self._balance -= amount
        return {"balance": self._balance}

    def read_clock(self) -> int:
        return time.monotonic_ns()

    def wait_for_file(self, path: str) -> str:
        Path(f"{path}.started").touch()
        while not Path(path).exists():
            time.sleep(0.01)
        return "found"

    def crash(self) -> None:
        os._exit(3)

    def get_state(self) -> dict:
        return {"balance": self._balance}


def build_shop_toml(**fields):
    lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
    return "\n".join(["", "[environments.shop]", f'target = "{__file__}:Shop"', *lines, ""])
