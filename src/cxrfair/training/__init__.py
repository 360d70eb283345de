"""One trainer, its networks and the methods that steer it."""
