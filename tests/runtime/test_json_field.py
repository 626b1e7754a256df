import pytest
from django.db.models import TextField
from django.db.models.functions import Cast

from tests.support.migrations import get_migration_apps
from workspace.arena.models import Battle
from workspace.runs.models import Lane, Run

SPEC = {"z": "\0", "a": "\ud800é", "number": 2**80}
SPEC_TEXT = '{"z":"\\u0000","a":"\\ud800é","number":1208925819614629174706176}'

WRITERS = {
    "save": lambda row: row.save(),
    "bulk_create": lambda row: type(row).objects.bulk_create([row]),
    "insert_rows": lambda row: type(row).objects.insert_rows(row),
}


def get_stored_text(model, field_name):
    return model.objects.values_list(Cast(field_name, TextField()), flat=True).get()


@pytest.fixture
def lane(owner):
    return Lane.objects.create(run=Run.objects.create(owner=owner, spec={}), column=0)


@pytest.mark.parametrize("write_row", WRITERS.values(), ids=WRITERS)
def test_field_preserves_key_order_nul_surrogates_and_large_integers(owner, write_row):
    write_row(Run(owner=owner, spec=SPEC))
    assert get_stored_text(Run, "spec") == SPEC_TEXT
    assert list(Run.objects.get().spec.items()) == list(SPEC.items())
    assert Run.objects.values_list("spec", flat=True).get() == SPEC


@pytest.mark.parametrize("write_row", WRITERS.values(), ids=WRITERS)
def test_field_stores_none_as_json_null(owner, write_row):
    write_row(Lane(run=Run.objects.create(owner=owner, spec={}), column=0))
    assert (get_stored_text(Lane, "error"), get_stored_text(Lane, "pending_messages")) == (
        "null",
        "[]",
    )


@pytest.mark.parametrize(("value", "other_value"), [(None, []), ([], None)])
def test_lookups_distinguish_none_from_empty_list(lane, value, other_value):
    Lane.objects.update(pending_messages=value)
    assert list(Lane.objects.filter(pending_messages=value)) == [lane]
    assert list(Lane.objects.exclude(pending_messages=other_value)) == [lane]
    assert not Lane.objects.filter(pending_messages=other_value).exists()
    assert not Lane.objects.exclude(pending_messages=value).exists()


def test_null_text_stores_none_as_empty_string(owner, lane):
    Battle.objects.create(owner=owner, run=lane.run, lane_a=lane, lane_b=lane)
    assert get_stored_text(Battle, "contenders") == ""
    assert Battle.objects.get(contenders=None).contenders is None


def test_instances_do_not_share_default_value():
    Lane().waiting.append("call_1")
    assert Lane().waiting == []


def test_data_migrations_read_json_text(lane):
    historical_lane = get_migration_apps().get_model("runs", "Lane").objects.get()
    assert (historical_lane.error, historical_lane.pending_messages) == ("null", "[]")
