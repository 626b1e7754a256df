import pytest

from workspace.spec.labels import build_column_labels
from workspace.spec.models import Column


@pytest.mark.parametrize(
    ("omit_provider", "expected_labels"),
    [(True, ["a", "a (2)", "x/b", "y/b"]), (False, ["x/a", "x/a (2)", "x/b", "y/b"])],
)
def test_build_column_labels_omits_only_unambiguous_providers(omit_provider, expected_labels):
    columns = [Column(model=model) for model in ("x/a", "x/a", "x/b", "y/b")]
    assert build_column_labels(columns, omit_provider=omit_provider) == expected_labels


def test_build_column_labels_skips_suffixes_in_use():
    columns = [Column(model="x/m", label=label) for label in ("a (2)", "a", "a")]
    assert build_column_labels(columns) == ["a (2)", "a", "a (3)"]
