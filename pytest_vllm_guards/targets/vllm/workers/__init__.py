"""What stands in below the scheduler: the platform, the workers and the model."""
