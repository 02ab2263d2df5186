"""The records that this project's apps add to Flower's messages."""

ASSIGNMENT = "assignment"  # in a request: the round, the classes, and which client to be
REPORT = "report"  # in a reply: counts for the run folder, which no strategy sees
MOST_SECURE_ROWS = 100_000  # under secure aggregation, a larger client counts as this many
