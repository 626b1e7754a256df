"""A two-step run on the `shop` environment, in which one of three columns diverges."""

from tests.runs.environments.conftest import pay, script_turns

QUESTION = "Which order is it?"
STEPS = [{"prompt": "Pay for my order."}, {"prompt": "It is A114."}]
FINDING = "2 of 3 passed. hasty diverges at step 2: it differs at /amount."


def script_diverging_run(provider):
    """Set the replies of `provider`, and return the spec."""
    provider.set_replies(script_turns(QUESTION, [pay(5)], [pay(35)], "It is paid."))
    provider.set_replies(script_turns(QUESTION, [pay(5)], [pay(90)], "Done."), model="hasty")
    return {
        "models": ["lab/alpha", "lab/bravo", "lab/hasty"],
        "environment": "shop",
        "steps": STEPS,
        "expect": {"state": {"balance": 60}},
    }
