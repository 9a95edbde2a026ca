"""The data set model, manifests, directory layouts and synthetic data sets."""
