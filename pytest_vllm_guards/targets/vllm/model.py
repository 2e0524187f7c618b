from ..weightless.model import write_model as write_model  # Its public path.
