# Every rule, on a cohort too small to mean anything. For the tests.
name: test

datasets:
  site_a: {reader: phantom, site: a, patients: 400, image_size: 32}

age_study:
  tasks:
    - {dataset: site_a, target: Pleural Effusion}
  gammas: [4]
  methods: [erm, slope]
  seeds: [0]
  training:
    network: {architecture: small, image_size: 32}
    epochs: 3
    batch_size: 32

compute:
  threads: 1
