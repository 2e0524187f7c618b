from .workers.platform import StandInPlatform as StandInPlatform  # Its public path.
