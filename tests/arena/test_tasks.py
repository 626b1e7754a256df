from collections import Counter

from workspace.arena import tasks


def test_built_in_tasks_are_distinct_and_cover_all_kinds():
    all_tasks = tasks.load_built_in_tasks().values()
    kinds = Counter(task.kind for task in all_tasks)
    assert set(kinds) == set(tasks.KINDS) - {"other"}
    assert min(kinds.values()) >= 3
    assert len({task.spec.prompt for task in all_tasks}) == 40
    assert all(task.spec.neutral_tools and task.look_for for task in all_tasks)
