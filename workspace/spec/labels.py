"""Unique display labels for the columns of a run or a suite."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

from workspace.spec.models import Column


def build_column_labels(columns: Sequence[Column], *, omit_provider: bool = False) -> list[str]:
    """Return each column's `label`, or else its model ID. Duplicates get a numeric suffix.

    `omit_provider` removes the provider from each model ID that is unambiguous without it.
    """
    model_names = {column.model: column.model.partition("/")[2] for column in columns}
    name_counts = Counter(model_names.values())
    labels: dict[str, None] = {}
    for column in columns:
        model_name = model_names[column.model]
        use_model_name = omit_provider and name_counts[model_name] == 1
        base_label = label = column.label or (model_name if use_model_name else column.model)
        suffixes = count(2)
        while label in labels:
            label = f"{base_label} ({next(suffixes)})"
        labels[label] = None
    return list(labels)
