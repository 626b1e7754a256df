from random import Random
from uuid import uuid4

from workspace.common import json_text
from workspace.common.json_fragments import freeze
from workspace.content.shared_values import load_shared_values
from workspace.content.store import Referrer, store_value

ROWS = [{"id": index, "name": 'a "quoted" name'} for index in range(500)]
LEAVES = (
    *(None, 1.0, 2**70, "NaN", "[", '"', [], {}, ROWS, [0] * 300, json_text.dumps(ROWS)),
    *("\0\ud800é\\" * 150, "data:image/png;base64," + "A" * 500, "A" * 500, "[" * 20_000),
    {f"key_{index}": "value " * 10 for index in range(20)},
)


def generate_value(rng, depth):
    choice = rng.randrange(4) if depth else 0
    if choice == 0:
        return rng.choice(LEAVES)
    children = [generate_value(rng, depth - 1) for _ in range(rng.choice((1, 1, 2, 7)))]
    value = children if choice > 1 else {f"k{index}": item for index, item in enumerate(children)}
    return freeze(value) if rng.random() < 0.3 else value


def store_and_load(owner, values):
    referrer = Referrer(owner.id, uuid4())
    return list(load_shared_values([store_value(value, referrer) for value in values], "default"))


def test_load_shared_values_restores_random_values(owner):
    rng = Random(0)
    values = [generate_value(rng, 4) for _ in range(60)]
    for loaded, value in zip(store_and_load(owner, values), values, strict=True):
        assert json_text.dump_bytes(loaded) == json_text.dump_bytes(value)


def test_load_shared_values_parses_repeated_content_once(owner):
    bodies = [{"model": model, "tools": ROWS, "system": "A" * 500} for model in "ab"]
    first, second = store_and_load(owner, bodies)
    assert first["tools"] is second["tools"]
    assert first["system"] is second["system"]
