from .workers.adapted import AdaptedWorker as AdaptedWorker  # Its public path.
