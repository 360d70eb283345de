"""Ways to steer the trainer, one per file. `base.Method` is ERM and shows what can be changed."""
