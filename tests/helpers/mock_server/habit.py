class Habit:
    """A sound server. Subclass it, or pass settings: `Habit(block_size=256, context=2048)`."""

    dialect = "vllm"
    """Or "sglang"."""
    owner = ""
    """Of its models, if that is not the dialect's name."""
    openapi = None
    context = 256
    """Its prefix cache holds eight times as many tokens."""
    block_size = 8
    reports_cached_tokens = True
    seats = 1024
    """So many requests run at once. The others wait."""
    token_seconds = 0.001
    """For each token of the output, and for each eight of the prompt."""
    adapters = ()
    routing = False
    """It returns routed experts."""
    routes = None
    """The names of the routes that it has, if not all."""
    takes_media = True
    largest_bias = 1e30

    def __init__(self, **settings):
        """A launched server gets the settings as JSON."""
        self.settings = settings
        for name, value in settings.items():
            if not hasattr(self, name):
                raise TypeError(f"{type(self).__name__} has no setting {name}")
            setattr(self, name, value)

    def on_request(self, exchange, body):
        """Sees each request first, and may change it. Returns true if it has answered it.

        `body` is None for a GET, and empty if `exchange.data` is no JSON object or is too large.
        """

    def cache_key(self, job, end):
        """Of the block that ends before `job.prompt[end]`."""
        return job.adapter, job.body.get("cache_salt"), tuple(job.prompt[:end])

    def on_cache_hit(self, job):
        """`job.state` has just been read from the cache."""

    def before_token(self, job, others):
        """`others` are the running jobs of other requests, which all wait for this."""

    def on_logits(self, job, logits):
        """May change the model's own logits in place, before the request's parameters do."""

    def on_hang_up(self, job, others):
        """The client has left. The request keeps its seat until this returns."""

    def on_reply(self, exchange, reply):
        """May change a served request's JSON in place: the whole of it, or each event."""
