"""Segmentation, quality assessment and geometric normalisation of a finger image."""

# Increment this when a code change alters the `Finger` of an image, so that cached templates are extracted
# again. A new outline model needs no increment: its digest is part of the template version.
PREPROCESSING_VERSION = 1
