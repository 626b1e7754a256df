import sys

import pytest

from workspace.common.errors import BadInput
from workspace.connections.config import load_config
from workspace.connections.environment_definitions import parse_environment_options


def load_environment(directory, table):
    (directory / "providers.toml").write_text(f"[environments.shop]\n{table}")
    return load_config(directory / "providers.toml").environments["shop"]


def test_config_resolves_relative_paths_and_preserves_interpreter_symlink(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    definition = load_environment(
        tmp_path,
        'target = "agent/shop.py:Shop"\npython = "bin/python"\nenv = {TOKEN = "hunter2"}\n'
        "auto_approve = true\ntimeout = 5",
    )
    assert (definition.source, definition.class_name) == (tmp_path / "agent/shop.py", "Shop")
    assert definition.directory == tmp_path / "agent"
    assert definition.python == str(tmp_path / "bin/python")
    assert (definition.auto_approve, definition.timeout) == (True, 5)
    assert definition.env == {"TOKEN": "hunter2"}
    assert "hunter2" not in repr(definition)


def test_config_accepts_module_target_and_requires_approval_by_default(tmp_path):
    definition = load_environment(tmp_path, 'target = "agent.shop:Shop"\npython = "python3"')
    assert (definition.source, definition.directory) == ("agent.shop", tmp_path)
    assert (definition.python, definition.auto_approve) == ("python3", False)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "target: Field required"),
        ('target = "shop.py"', "a colon and a class"),
        ('target = "agent/shop:Shop"', "a .py file or a module"),
        ('target = "shop.py:Shop"\nautoapprove = true', "Did you mean auto_approve"),
        ('target = "shop.py:Shop"\ntimeout = 0', "timeout: Input should be greater than 0"),
        ('target = "shop.py:Shop"\nenv = {"A=B" = "c"}', "env: a name must not"),
    ],
)
def test_config_rejects_invalid_table(tmp_path, table, message):
    with pytest.raises(BadInput, match=rf"\[environments.shop\]: .*{message}"):
        load_environment(tmp_path, table)


def test_option_splits_at_first_equals_sign_and_last_colon(tmp_path):
    definition = parse_environment_options(["shop=a=b:c/shop.py:Shop"], tmp_path)["shop"]
    assert (definition.source, definition.class_name) == (tmp_path / "a=b:c/shop.py", "Shop")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["shop.py:Shop"], "Expected NAME=TARGET"),
        (["my shop=shop.py:Shop"], "An environment name must"),
        (["shop=a.py:A", "shop=b.py:B"], "defined twice"),
    ],
)
def test_option_rejects_invalid_value(tmp_path, options, message):
    with pytest.raises(BadInput, match=f"--environment .*{message}"):
        parse_environment_options(options, tmp_path)
