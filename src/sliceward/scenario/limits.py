"""Upper limits on input size. docs/scenarios.md lists them."""

MAX_NODES = 10_000
MAX_LINKS = 50_000
MAX_RESOURCES = 32
MAX_CLASSES = 100
MAX_FUNCTIONS_PER_REQUEST = 200
MAX_LINKS_PER_REQUEST = 5_000
MAX_REQUESTS_PER_WINDOW = 1_000_000
MAX_REQUESTS_PER_PERIOD = 1_000_000_000  # at the peak rate, at which thinning draws candidates
MAX_TRACE_ROWS = 50_000_000
MAX_NUMBER = 1e18
