"""Run signals. They are sent inside the writing transaction, so receivers must be fast."""

from django.dispatch import Signal

# run, spec, lanes
run_created = Signal()
# run_id, outcome. Sent again each time a run that was continued ends.
run_ended = Signal()
# run_id. A lane of a suite's run was changed outside the suite's job, which `run_ended` can miss.
suite_lane_changed = Signal()
