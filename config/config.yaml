# The demo: both papers' studies and a small one of our own, on synthetic images, with nothing to download.
# config/README.md describes every setting.
name: demo

datasets:
  site_a: {reader: phantom, site: a, patients: 7000}
  site_b: {reader: phantom, site: b, patients: 7000}
  # Other patients of site a, to stand in for the data that a published backbone was trained on.
  pretraining: {reader: phantom, site: a, patients: 4000, seed: 1}

age_study:
  tasks:
    - {dataset: site_a, target: Pleural Effusion}
  gammas: [0, 4, 8]
  methods:
    [erm, resampled, adversarial, jtt, groupdro, slope, slope_no_affinity, slope_no_coverage, ours]
  seeds: [0, 1]
  training:
    network: &small {architecture: small, image_size: 48}
    epochs: 3  # On these simple images, ERM's validation AUC stops rising after the second.

head_study:
  dataset: site_a
  external_datasets: [site_b]
  findings: [Cardiomegaly, Lung Opacity, Edema, Pleural Effusion]
  seeds: [0, 1]
  heads:
    [xgboost, ours, logistic, decision_tree, random_forest, balanced_forest, neural_network, knn]
  backbones:
    pretrained: {network: *small, train_on: pretraining, label: Pretrained CNN}
    age_erm: {age_model: {method: erm, gamma: 0, seed: 0}, label: The age study's ERM}
  training:
    network: *small
    epochs: 3
    learning_rate: 1.0e-3
  active_learning: {start: 2000, per_round: 1200, rounds: 2}
  head_settings:
    random_forest: &fewer_trees {n_estimators: 25}
    balanced_forest: *fewer_trees

# Does the model take sex for a sign of the finding, once the two go together in training?
study:
  tasks:
    - {dataset: site_b, target: Pleural Effusion}
  attributes: [sex]
  confounding: [1.4]
  folds: 2
  methods: [erm, groupdro, dfr, leace, ours]
  training: {network: *small, epochs: 3}

compute:
  threads: 1

statistics:
  draws: 200
