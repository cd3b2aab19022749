"""The limits on which an export, its server and its client agree."""

MAX_PIXELS = 50_000_000
MAX_BATCH_SIZE = 16
MAX_QUEUED_ROWS = 64
MAX_BODY_BYTES = 128 * 2**20


class ServingError(Exception):
    """A refusal, with the HTTP status that TF Serving gives it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def queue_is_full(cls) -> "ServingError":
        return cls(503, "The batch scheduling queue to which this task was submitted is full")
