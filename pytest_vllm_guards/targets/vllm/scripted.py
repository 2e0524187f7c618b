from .workers.scripted import ScriptedWorker as ScriptedWorker  # Its public path.
