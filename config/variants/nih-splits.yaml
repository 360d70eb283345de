# A variant of nih-quick.yaml: three methods at γ = 0, over five divisions of the patients.
# snakemake --cores all --configfile config/nih-quick.yaml config/variants/nih-splits.yaml \
#     --config data_dir=FOLDER_THAT_HOLDS_nih
name: nih-splits
age_study:
  split_seeds: [5, 6, 7, 8, 9]
  gammas: [0]
  methods: [erm, slope, ours]
  seeds: [0]
head_study: null
