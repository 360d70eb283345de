# Snakemake reads this for every run. Its keys would override another profile's, so it holds only
# what is right everywhere.
rerun-incomplete: true
keep-going: true
show-failed-logs: true
scheduler: greedy
