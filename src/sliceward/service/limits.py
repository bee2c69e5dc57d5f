"""The service's limits, which docs/service.md lists."""

MAX_BODY_BYTES = 64 * 1024
MAX_IMPORT_BYTES = 1024 * 1024
MAX_IMPORTED_SLICES = 1_000  # per call
MAX_OPEN_OUTAGES = 1_000
MAX_CONNECTIONS = 10_000
REQUEST_TIMEOUT_SECONDS = 10  # for a client to send a complete request
MAX_START_AGE_MINUTES = 5  # how far in the past a request's `start` may be
MAX_PENDING_REQUESTS = 10_000
MAX_NAME_LENGTH = 200
MAX_START_CANDIDATES = 64  # that a quote tries one by one for `earliest_start`
MAX_PAGE_SIZE = 1_000
MAX_DURATION_YEARS = 100  # of one slice's duration, and between now and any stated time
