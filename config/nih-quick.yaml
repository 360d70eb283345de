# Both studies on a sample of real X-rays from NIH ChestX-ray14, sized for a laptop.
# snakemake --cores all --configfile config/nih-quick.yaml --config data_dir=FOLDER_THAT_HOLDS_nih
name: nih-quick

datasets:
  nih: {reader: nih}

cohort:
  min_age: 0
split:
  test_fraction: 0.5
statistics:
  old_age: 60  # Only 7% of NIH's images are of patients aged 70 or more.

age_study:
  tasks:
    - {dataset: nih, target: any finding}
  gammas: [0, 4, 8]
  methods: [erm, resampled, adversarial, jtt, groupdro, slope, slope_no_affinity, slope_no_coverage]
  seeds: [0, 1]
  training:
    network: {architecture: resnet18.a1_in1k, image_size: 64}
    epochs: 4

compute:
  threads: 1
