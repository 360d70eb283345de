# A variant of frontier.yaml: only the paper's method and ours, over more splits, to judge the goal.
# snakemake --cores all --configfile config/frontier.yaml config/variants/frontier-goal.yaml
name: frontier-goal
age_study:
  split_seeds: [1, 2, 3, 4, 5, 6, 7, 8]
  methods: [slope, ours]
