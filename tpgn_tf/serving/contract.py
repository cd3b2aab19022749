"""What an export, its server and its client agree on: the limits, and the form of a refusal."""

MAX_PIXELS = 50_000_000
MAX_BATCH_SIZE = 16
MAX_QUEUED_ROWS = 64
MAX_TEXT_BYTES = 2000
MAX_BANNED = 32
MAX_BODY_BYTES = 128 * 2**20
MAX_BYTES_IN_HAND = 512 * 2**20

STEERING = ("pattern", "like", "ban", "require")  # The inputs of `steer`, beside the photo.
LIKELIEST_WORDS, TAGS = 4, 5  # How many of each `describe` gives.
NOT_A_PHOTO = "not a JPEG or PNG photo; send one of those"
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
NOT_FINITE = "the features are not all finite numbers"
NO_CAPTION = "no caption meets all that was asked; ask for less"
LOADING = "The model is still loading"
WEIGHTS_HEADER = "X-Weights-Digest"  # On the status route of `tpgn serve`.


class ServingError(Exception):
    """A refusal, with the HTTP status that TF Serving gives it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @classmethod
    def queue_is_full(cls) -> "ServingError":
        return cls(503, "The batch scheduling queue to which this task was submitted is full")
