import os

import jsonschema
import pytest

from workspace.executors.environments.errors import EnvironmentFailure

TYPED_SOURCE = '''
    import datetime, enum
    from dataclasses import dataclass, field
    from typing import TYPE_CHECKING, Annotated, Literal, Optional, TypedDict, Union
    if TYPE_CHECKING:
        from missing import Receipt

    class Size(enum.Enum):
        SMALL = "s"
        LARGE = "l"

    @dataclass
    class Item:
        """One line of an order."""
        size: Size
        parts: list["Item"] = field(default_factory=list)

    class Address(TypedDict, total=False):
        city: str

    class Shop:
        def order(
            self, items: list[Item], /, speed: Literal["slow", "fast"] = "slow", *,
            note: Annotated[Optional[str], "For the courier."] = None,
            address: "Address | None" = None, counts: dict[int, float] = {},
            day: datetime.date = None, amount: Union[float, int] = 0,
            point: tuple[int, str] = (0, ""), size: Size = Size.SMALL,
        ) -> "Receipt":
            """Place an order.

            Args:
                speed: The delivery speed.
            """
            return repr([items, address, counts, day, amount, point, size])

        def cancel(self, order_id: int, **labels: str):
            """Cancel an order.

            :param order_id: The order's number.
            """
            return [order_id, labels]

        @staticmethod
        async def search(query):
            """Search orders.

            Parameters
            ----------
            query : str
                The search text.
            """
            return query
'''
NULL = {"type": "null"}
SIZE = {"type": "string", "enum": ["s", "l"]}


async def describe_tools(pool, definition):
    return {tool.name: tool for tool in (await pool.describe(definition)).tools}


@pytest.mark.parametrize("header", ["", "    from __future__ import annotations"])
async def test_schemas_and_conversions_follow_signatures(pool, define, header):
    definition = define(header + TYPED_SOURCE)
    tools = await describe_tools(pool, definition)
    assert [(tool.name, tool.description) for tool in tools.values()] == [
        ("order", "Place an order."),
        ("cancel", "Cancel an order."),
        ("search", "Search orders."),
    ]
    schema = tools["order"].parameters
    properties = schema["properties"]
    assert schema["required"] == ["items"]
    assert properties["speed"] == {
        "type": "string",
        "enum": ["slow", "fast"],
        "default": "slow",
        "description": "The delivery speed.",
    }
    assert properties["note"] == {
        "anyOf": [{"type": "string"}, NULL],
        "description": "For the courier.",
        "default": None,
    }
    assert properties["size"] == SIZE | {"default": "s"}
    assert properties["day"]["anyOf"] == [{"type": "string", "format": "date"}, NULL]
    assert tools["cancel"].parameters == {
        "type": "object",
        "properties": {"order_id": {"type": "integer", "description": "The order's number."}},
        "required": ["order_id"],
        "additionalProperties": {"type": "string"},
    }
    assert tools["search"].parameters["properties"] == {
        "query": {"description": "The search text."}
    }

    instance = pool.create_instance(definition)
    arguments = {
        "items": [{"size": "l", "parts": [{"size": "s"}]}],
        "address": {"city": "Oslo"},
        "counts": {"7": 2},
        "day": "2026-01-31",
        "amount": 3,
        "point": [1.0, "a"],
        "size": "l",
    }
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(arguments)
    assert (await instance.call("order", arguments)).content == (
        "[[Item(size=<Size.LARGE: 'l'>, parts=[Item(size=<Size.SMALL: 's'>, parts=[])])], "
        "{'city': 'Oslo'}, {7: 2.0}, datetime.date(2026, 1, 31), 3, (1, 'a'), <Size.LARGE: 'l'>]"
    )
    assert (await instance.call("cancel", {"order_id": 1, "a": "b"})).content == [1, {"a": "b"}]
    assert (await instance.call("search", {"query": [1]})).content == [1]
    for invalid_arguments, message in [
        ({}, "Missing required key: items."),
        ({"items": [], "colour": 1}, 'Unknown key "colour"'),
        ({"items": [{"size": "s", "parts": [{"size": 1}]}]}, "At /items/0/parts/0/size: Expected"),
        ({"items": [], "amount": True}, "At /amount: Expected integer, got true."),
        ({"items": [], "address": {"city": 1}}, "At /address/city: Expected string, got 1."),
        ({"items": [], "point": [1]}, "At /point: Expected an array of 2 items"),
        ([], "Expected object, got []."),
    ]:
        assert not validator.is_valid(invalid_arguments)
        result = await instance.call("order", invalid_arguments)
        assert result.is_error
        assert message in result.content


async def test_pydantic_types_provide_schema_and_validation(pool, define):
    definition = define(
        """
        from typing import Annotated
        from pydantic import BaseModel, Field, field_validator
        import billing

        class Address(BaseModel):
            city: str

        class Customer(BaseModel):
            address: Address

        class Shop(BaseModel):
            balance: int = 0
            _calls: int = 0

            @field_validator("balance")
            @classmethod
            def double_balance(cls, value):
                return 2 * value

            def ship(
                self, customer: Customer, payer: billing.Payer,
                count: Annotated[int, Field(gt=0)] = 1, tip: int = Field(5, le=9),
            ):
                return [customer, payer.address.iban, count, tip, self.balance]
        """,
        files={
            "billing.py": """
            from pydantic import BaseModel
            class Address(BaseModel):
                iban: str
            class Payer(BaseModel):
                address: Address
            """
        },
    )
    tools = await describe_tools(pool, definition)
    assert list(tools) == ["ship"]
    validator = jsonschema.Draft202012Validator(tools["ship"].parameters)
    arguments = {"customer": {"address": {"city": "Oslo"}}, "payer": {"address": {"iban": "NO1"}}}
    validator.validate(arguments)
    instance = pool.create_instance(definition, {"balance": 4})
    result = await instance.call("ship", arguments)
    assert result.content == [arguments["customer"], "NO1", 1, 5, 8]
    for override in ({"count": 0}, {"tip": 10}, {"payer": arguments["customer"]}):
        assert not validator.is_valid(arguments | override)
        result = await instance.call("ship", arguments | override)
        assert f"Invalid arguments for ship. At /{next(iter(override))}" in result.content


async def test_only_public_methods_of_user_classes_are_tools(pool, define, tmp_path):
    definition = define(
        """
        import collections, functools
        from base import Base
        from vendor import Client

        class Shop(Base, Client, collections.UserDict):
            Error = ValueError
            __hash__ = object.__hash__
            def refund(self): return "refunded"
            @functools.cache
            def quote(self, count: int): return count
            def _audit(self): ...
            def get_state(self): return {}
            @property
            def total(self): ...
        """,
        files={
            "base.py": "class Base:\n def greet(self): return 'hello'",
            "libraries/vendor.py": "class Client:\n def delete_all(self): ...",
            "libraries/vendor-1.0.dist-info/METADATA": "",
        },
        env={"PYTHONPATH": str(tmp_path / "libraries")},
    )
    assert list(await describe_tools(pool, definition)) == ["greet", "refund", "quote"]
    instance = pool.create_instance(definition)
    assert (await instance.call("quote", {"count": 2})).content == 2
    for name in ("delete_all", "clear", "_audit", "__init__", "get_state", "total", "Error"):
        result = await instance.call(name, {})
        assert (result.is_error, result.content) == (
            True,
            f'Unknown tool "{name}". Tools: greet, refund, quote.',
        )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def attach(self, db: Shop): ...", "Shop.attach. db: JSON cannot represent the type Shop"),
        ("def attach(self, db: Db): ...", "db: cannot evaluate 'Db'. NameError"),
        ("pass", "Shop has no public method"),
    ],
)
async def test_describe_reports_unusable_class(pool, define, body, message):
    with pytest.raises(EnvironmentFailure, match=message):
        await pool.describe(define(f"from __future__ import annotations\nclass Shop:\n {body}"))


async def test_describe_is_cached_until_sibling_module_changes(pool, define, tmp_path):
    definition = define(
        "from base import Base\nclass Shop(Base): ...",
        files={"base.py": "class Base:\n def old(self): ..."},
    )
    description = await pool.describe(definition)
    assert not description.has_state
    assert await pool.describe(definition) is description
    # The same size and the same second, which a .pyc file would not detect.
    path = tmp_path / "base.py"
    modified_ns = path.stat().st_mtime_ns
    path.write_text(path.read_text().replace("old", "new"))
    os.utime(path, ns=(modified_ns, modified_ns + 1000))
    assert list(await describe_tools(pool, definition)) == ["new"]
