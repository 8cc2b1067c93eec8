"""Fixed limits on what callers may send.

In any module, a constant with a `#:` comment is a limit that docs/reference/limits.md lists in those words.
"""

STEPS = 20_000  #: Steps in a workflow
STORAGE_ITEMS = 5_000  #: Storage items in a workflow
RESOURCES = 100  #: Resources in a workflow
BOOKINGS = STEPS + STORAGE_ITEMS  #: Bookings in a scheduling: one for each step, node and occurrence
OCCURRENCES = 1_000  #: Occurrences of a series
COPIES = 1_000_000  #: `copies` of a step
INSTANCES = 10_000  #: Instances of a resource, and `nodes` of a step
LABELS = 64  #: Labels of an instance, or in a `where`
LABEL_VALUE = 256  #: Characters in a label's value
WHERE_BYTES = 8 * 1024 * 1024  #: The `where` of all bookings of a scheduling together, as JSON
DIMENSIONS = 32  #: Dimensions in a capacity, or in all demands on one resource
AMOUNT = 2**63 - 1  #: An amount, in millicores, bytes or a count
DURATION_S = 10 * 366 * 86_400  #: A duration or a window
PAST_S = 60  #: How far in the past a `start` may be
HOLD_TTL_S = 86_400
NAME = 256  #: Characters in a user's or a scheduling's name
TEXT = 1_024  #: Characters in a step's id, a `reason` or other text
METADATA = 16  #: Entries in `metadata`
METADATA_KEY = 64  #: Characters in each of its keys
METADATA_VALUE = 512  #: Characters in each of its values
CHANGES = 32  # that a scheduling lists. Its events have all
WORKFLOWS = 1_000  #: Stored workflows of a project (429)
CLAIMS = 1_000  #: Runners that a project has claimed at once (429)

ACCESS = 32  #: Entries in an instance's `access`
TARIFFS = 256  #: Tariffs of a resource
MEMBERS = 10_000  #: Members of a partnership
SERIES_CHANGE = 250_000  #: Occurrences that change together, times the bookings of their series
CLOSURES = 50_000  #: Occurrences times instances of a maintenance
EXPANDED = 200_000  #: Ids that the ranges of one `POST /v1/ranges` stand for

PAGE = 1_000  #: Items in a page
SEARCHED = 20_000  #: Records of the history that are searched for one page, which may then be short
HEAD_BYTES = 64 * 1024  #: A request's URL and headers (413)
HEAD_WITHIN_S = 10  #: The time for them to arrive, before the connection is closed
BODY_BYTES = 8 * 1024 * 1024  #: A request's body (413), or a stream's message (close code 1009)
BODY_WITHIN_S = 30  #: The time for a body to arrive
VALUES = 1_000_000  #: Values in YAML, or in a body with a `null` or unknown field; links in an import
LARGE_BODY_BYTES = 16 * 1024  # from this size, a body is decoded on a thread
BODIES_BYTES = 64 * 1024 * 1024  #: Large bodies under way on a replica, half for one project (503)
STREAMS_BYTES = 64 * 1024 * 1024  #: The largest messages of a replica's streams together (close code 1013)
READ_WITHIN_S = 30  #: How long a client may leave its reply unread, before it is closed
UNSENT_BYTES = 64 * 1024 * 1024  #: Unread replies on a replica. Past it, the slowest clients are closed

IMPORT_WITHIN_S = 10  #: The time to read an uploaded workflow (413)
IMPORT_BYTES = 512 * 1024 * 1024  #: The memory to read it, on Linux (413)
IMPORTS = 2  #: Uploads that a replica reads at once
IMPORTS_WAITING = 16  #: Uploads that wait for their turn (503)
