"""What the Snakefile needs: the grid of jobs, their settings, and how each is started."""
