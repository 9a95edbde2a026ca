"""A labelled set of finger images."""

import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from agent.storage.manifest import SIMULATED_MARKER_NAME
from crossvein import Finger, Profile, read_image
from crossvein.arrays import Array
from crossvein.preprocessing.finger import find_finger
from crossvein.profile import DEFAULT_PROFILE

MIDDLE_POSITION = 2


@dataclass(frozen=True)
class Sample:
    """One manifest row. `path` is relative to the data set's root."""

    path: str
    device: str
    subject: str
    finger: str
    sample: str
    session: str = ""
    position: int = MIDDLE_POSITION
    """The finger of a three-finger frame; 1 is the left or top one."""

    @property
    def name(self) -> str:
        """The identifier of this sample in pair and score files."""
        return self.path if self.position == MIDDLE_POSITION else f"{self.path}#{self.position}"


@dataclass(frozen=True)
class Dataset:
    """Samples and scanner profiles. Each `*_ids` array numbers the samples' labels consecutively from 0."""

    root: Path
    samples: list[Sample]
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    """Keyed by normalised device label."""

    @property
    def simulated(self) -> bool:
        return (self.root / SIMULATED_MARKER_NAME).exists()

    @cached_property
    def subject_ids(self) -> Array:
        return _assign_ids(normalize_label(sample.subject) for sample in self.samples)

    @cached_property
    def finger_ids(self) -> Array:
        return _assign_ids(
            (normalize_label(sample.subject), normalize_label(sample.finger)) for sample in self.samples
        )

    @cached_property
    def device_ids(self) -> Array:
        return _assign_ids(normalize_label(sample.device) for sample in self.samples)

    @cached_property
    def device_names(self) -> list[str]:
        """The first spelling of each device's label, indexed by device id."""
        return [self.samples[index].device for index in np.unique(self.device_ids, return_index=True)[1]]

    def get_profile(self, sample: Sample) -> Profile:
        """Return the profile of the sample's device, or the default profile."""
        return self.profiles.get(normalize_label(sample.device), DEFAULT_PROFILE)

    def load_finger(self, sample: Sample) -> Finger:
        """Read and preprocess the sample's image. Raises `InputError` or `UnusableImage`."""
        return find_finger(read_image(self.root / sample.path), self.get_profile(sample), sample.position)

    def compute_digest(self, sample: Sample, context: str = "") -> str:
        """Return the hexadecimal SHA-256 of the sample's file content, `context` and position."""
        with (self.root / sample.path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(f"{context} {sample.position}".encode())
        return digest.hexdigest()

    def select_samples(self, mask: Iterable[bool]) -> Dataset:
        """Return the subset for which `mask`, with one value per sample, is true."""
        selected = [sample for sample, is_selected in zip(self.samples, mask, strict=True) if is_selected]
        return replace(self, samples=selected)

    def select_device(self, device: str) -> Dataset:
        """Return the subset that `device` captured."""
        label = normalize_label(device)
        return self.select_samples(normalize_label(sample.device) == label for sample in self.samples)

    def split_subjects(self, *weights: float) -> list[Dataset]:
        """Split into subject-disjoint subsets, in proportion to `weights`, with a fixed seed."""
        sample_labels = [normalize_label(sample.subject) for sample in self.samples]
        labels = sorted(set(sample_labels))
        order = np.random.default_rng(0).permutation(len(labels))
        bounds = np.rint(np.cumsum(weights)[:-1] / sum(weights) * len(labels)).astype(int)
        subsets = [{labels[index] for index in indices} for indices in np.split(order, bounds)]
        return [self.select_samples(label in subset for label in sample_labels) for subset in subsets]

    def find_sample_index(self, name: str) -> int | None:
        """Return the index of the sample with this `Sample.name`, in any spelling of its path."""
        index = self._indices_by_name.get(name)
        if index is None:
            return self._indices_by_name.get(unicodedata.normalize("NFC", normalize_path(name)))
        return index

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        indices = {sample.name: index for index, sample in enumerate(self.samples)}
        return {unicodedata.normalize("NFC", name): index for name, index in indices.items()} | indices


def normalize_label(label: str) -> str:
    """Return `label` without what typing and spreadsheets vary.

    That is letter case, Unicode form, word separators, invisible characters, a final period, and a number's
    leading zeros and ".0".
    """
    visible = "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFKC", label).split())))
    folded = re.sub(r"[ _-]+", "-", visible.casefold()).removesuffix(".")
    return (folded.removesuffix(".0").lstrip("0") or "0") if re.fullmatch(r"\d+(\.0)?", folded) else folded


def normalize_path(path: str) -> str:
    """Return `path` with forward slashes and without redundant components."""
    return posixpath.normpath(path.replace("\\", "/"))


def _assign_ids(keys: Iterable[Hashable]) -> Array:
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(key, len(ids)) for key in keys], np.int32)
