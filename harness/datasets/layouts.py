"""Derives labels from image paths: the layouts of public data sets, and user-defined patterns."""

import re
from dataclasses import dataclass

from crossvein import InputError
from harness.datasets.dataset import Sample

_PATTERN_FIELDS = ("device", "subject", "finger", "sample", "session")


@dataclass(frozen=True)
class DirectoryLayout:
    """A naming scheme of image files. `name` is the device label unless the path contains one."""

    name: str
    pattern: str
    """A regular expression for the end of a path without its suffix. Its named groups are the labels."""
    cropped_pattern: str | None = None
    """A regular expression for the paths of a second copy of the images, cropped to regions of interest."""

    def parse_sample(self, relative_path: str, absolute_path: str) -> Sample | None:
        """Return the labelled sample, or None if the path does not match.

        Labels come from `absolute_path`, so that a subdirectory of a data set can be read alone.
        """
        match = re.search(rf"(?:^|/)(?:{self.pattern})(?:\.[a-z]+)?$", absolute_path, re.IGNORECASE)
        if not match:
            return None
        labels = match.groupdict("")
        if self.name == "utfvp":
            labels["session"] = "1" if labels["sample"] in "12" else "2"
        # The palmar and dorsal sides show different veins, so they count as different fingers.
        finger = "-".join(labels[key] for key in ("hand", "finger", "side") if labels.get(key)) or "1"
        device, sample = labels.get("device") or self.name, labels.get("sample") or "1"
        return Sample(relative_path, device, labels["subject"], finger, sample, labels.get("session", ""))

    def is_cropped(self, absolute_path: str) -> bool:
        """Return whether the path belongs to the cropped copy of the data set."""
        return bool(self.cropped_pattern and re.search(self.cropped_pattern, absolute_path, re.IGNORECASE))


KNOWN_LAYOUTS = (
    DirectoryLayout("utfvp", r"(?P<subject>\d{4})_(?P<finger>[1-6])_(?P<sample>[1-4])_\d{6}-\d{6}"),
    DirectoryLayout(
        "sdumla-hmt", r"(?P<subject>\d+)/(?P<hand>left|right)/(?P<finger>index|middle|ring)_(?P<sample>\d+)"
    ),
    DirectoryLayout(
        "plusvein-fv3",
        r"(?:\d+[-_])?(?P<device>PLUS-FV3-(?:Laser|LED))_(?P<side>PALMAR|DORSAL)"
        r"_(?P<subject>\d+)_(?P<session>\d+)_(?P<finger>\d+)_(?P<sample>\d+)",
        cropped_pattern=r"/[^/]*\bROIs?\b[^/]*/",
    ),
    DirectoryLayout(
        "vera",
        r"(?P<subject>\d{3})-[MF]/(?P=subject)_(?P<finger>[LR])_(?P<sample>\d)",
        cropped_pattern="/cropped/",
    ),
    DirectoryLayout(
        "fv-usm",
        r"(?P<session>[12])(?:st|nd)_session/(?:extractedvein|raw_data)/(?:vein)?(?P<subject>\d+)_(?P<finger>\d)"
        r"/(?P<sample>\d+)",
        cropped_pattern="/extractedvein/",
    ),
    DirectoryLayout(
        "hkpu",
        r"FingerVein/(?P<subject>\d+)/(?P<finger>f[12])/(?P<session>[12])/(?P=subject)_(?P<sample>\d+)_f[12]_[12]",
    ),
    DirectoryLayout(
        "mmcbnu",
        r"(?P<subject>\d+)/(?P<finger>[LR]_(?:Fore|Middle|Ring))/(?P<sample>\d+)",
        cropped_pattern="/ROIs/",
    ),
    DirectoryLayout(
        "thu-fvfdt",
        r"FV[12]_(?P<session>Train|Test)/(?P<subject>\d+)/(?P<sample>\d+)",
        cropped_pattern="/FV2_",
    ),
    DirectoryLayout(
        "nupt-fpv", r"Session(?P<session>[12])/FingerVein/(?P<subject>\d+)/(?P=subject)_(?P<sample>\d+)"
    ),
)


def compile_layout(pattern: str) -> DirectoryLayout:
    """Build a layout from a `pattern` such as `{device}/{subject}_{finger}_{sample}.png`.

    `*` matches any text within one path component. Raises `InputError` for an unknown field, or without
    `{subject}`.
    """
    expression, used_fields = "", set()
    for literal, name in re.findall(r"([^{]*)(?:\{([^}]*)\}|$)", pattern.replace("\\", "/")):
        expression += re.escape(literal).replace(r"\*", "[^/]*")
        if name and name not in _PATTERN_FIELDS:
            raise InputError(f"--pattern: the field {{{name}}} must be one of {', '.join(_PATTERN_FIELDS)}")
        if name:
            expression += f"(?P={name})" if name in used_fields else f"(?P<{name}>[^/]+?)"
            used_fields.add(name)
    if "subject" not in used_fields:
        raise InputError(f"--pattern {pattern!r} needs the field {{subject}}")
    return DirectoryLayout("scanner", expression)
