from .workers.stand_in import StandInModel as StandInModel  # Its public path.
