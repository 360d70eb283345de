# The demo: both studies on synthetic images, with nothing to download.
# config/README.md describes every setting.
name: demo

datasets:
  site_a: {reader: phantom, site: a, patients: 7000}

age_study:
  tasks:
    - {dataset: site_a, target: Pleural Effusion}
  gammas: [0, 4, 8]
  methods: [erm, resampled, adversarial, jtt, groupdro, slope, slope_no_affinity, slope_no_coverage]
  seeds: [0, 1]
  training:
    network: {architecture: small, image_size: 48}
    epochs: 8

compute:
  threads: 1
