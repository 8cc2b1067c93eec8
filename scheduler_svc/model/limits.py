"""Fixed limits on what callers may send. docs/settings.md lists them."""

BODY_BYTES = 8 * 1024 * 1024
LARGE_BODY_BYTES = 16 * 1024  # from this size, a body is decoded on a thread
HEAD_BYTES = 64 * 1024  # of a request's URL and headers
HEAD_WITHIN_S = 10
BODY_WITHIN_S = 30
READ_WITHIN_S = 30  # for which a client may take nothing of its reply
UNSENT_BYTES = 64 * 1024 * 1024  # of all the replies that clients have yet to take
STEPS = 20_000
BOOKINGS = 25_000  # in one scheduling: steps and storage, times occurrences
OCCURRENCES = 1_000
RESOURCES = 100  # in one workflow
INSTANCES = 2_000  # in one resource
DIMENSIONS = 32
TEXT = 1_024
PAGE = 1_000
AMOUNT = 2**63 - 1
DURATION_S = 10 * 366 * 86_400
HOLD_TTL_S = 86_400
PAST_S = 60  # by which a start may lie behind
VALUES = 1_000_000  # in a body that has a fault or a `null`, which takes far more memory to read
WORKFLOWS = 1_000  # stored by one project
CLAIMS = 1_000  # runners that one project has claimed at once
BODIES_BYTES = 64 * 1024 * 1024  # of all the large requests that are under way
STREAMS_BYTES = 64 * 1024 * 1024  # of the largest message of each open stream, together
