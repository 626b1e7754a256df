"""Vote outcomes, and the reasons for excluding a vote from the ratings."""

from typing import Literal, TypeAlias, get_args

Winner: TypeAlias = Literal["a", "b", "tie", "both_bad"]
WINNERS: tuple[Winner, ...] = get_args(Winner)
Ballot: TypeAlias = tuple[str, str, Winner]  # the models on sides A and B, and who won

# `Vote.unrated` code -> message.
UNRATED_REASONS = {
    "simulated": "Simulated models are never rated.",
    "seen": "You have seen this run with its names.",
    "same-model": "Both sides are the same model.",
    "settings": "The two sides were given different instructions.",
}
