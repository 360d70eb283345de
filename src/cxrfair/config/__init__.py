"""The config as typed models: the one source of defaults, checks and the config reference."""
