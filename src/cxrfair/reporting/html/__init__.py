"""`report.html`, for an audit and for a study: one offline page that is safe to pass on."""
