"""From runs to the small stored summaries that tables and figures are drawn from."""
