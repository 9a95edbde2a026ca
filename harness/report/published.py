"""The two papers' experimental setups, and the EERs that they measured on real scanners."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Paper:
    """A paper's cross-device table. `source` is its citation."""

    source: str
    scanners: tuple[str, ...]
    """The simulated scanner that models each of `devices`."""
    devices: tuple[str, ...]
    fingers_per_subject: int
    samples_per_finger: int
    eer_percent: dict[str, tuple[tuple[float, ...], ...]]
    """Indexed by matcher name, reference device and probe device."""

    @property
    def matchers(self) -> list[str]:
        return list(self.eer_percent)


PAPERS = {
    "arican2024": Paper(
        "Arıcan et al. 2024, table 6",
        ("utfv", "zkteco", "idiap", "pfv-l", "pfv-c", "ntnu"),
        ("UTFV", "ZkTeco", "IDIAP", "PFV_L", "PFV_C", "NTNU"),
        fingers_per_subject=6,
        samples_per_finger=2,
        eer_percent={
            "miura": (
                (0.57, 10.4, 25.0, 47.1, 49.8, 47.7),
                (15.1, 5.13, 35.0, 45.4, 34.4, 49.4),
                (36.4, 29.1, 16.2, 37.6, 40.3, 39.9),
                (48.7, 44.4, 44.7, 9.52, 42.3, 49.8),
                (49.8, 48.5, 37.4, 43.1, 22.6, 46.8),
                (49.3, 49.9, 48.5, 46.8, 49.5, 32.6),
            ),
            "cnn": (
                (12.7, 24.4, 33.4, 42.4, 42.2, 47.8),
                (24.4, 10.6, 46.4, 41.9, 34.2, 49.9),
                (33.4, 46.4, 23.2, 43.3, 48.5, 49.5),
                (42.4, 41.9, 43.3, 25.0, 39.6, 48.1),
                (42.2, 34.2, 48.5, 39.6, 27.4, 49.5),
                (47.8, 49.9, 49.5, 48.1, 49.5, 34.3),
            ),
            "pcae": (
                (1.25, 7.95, 12.3, 34.8, 40.1, 48.2),
                (9.85, 2.41, 21.3, 28.9, 25.8, 49.4),
                (10.3, 22.3, 14.5, 37.0, 47.6, 49.1),
                (26.8, 39.4, 48.3, 8.62, 42.1, 48.5),
                (42.8, 48.5, 42.9, 29.8, 14.3, 49.3),
                (46.9, 49.9, 48.2, 49.4, 49.1, 40.7),
            ),
        },
    ),
    "prommegger2022": Paper(
        "Prommegger et al. 2022, table 2",
        ("plus-laser", "plus-led", "plus-fr", "pfv-c"),
        ("Laser", "LED", "FR", "CL"),
        fingers_per_subject=4,
        samples_per_finger=5,
        eer_percent={
            "miura-gabor": (
                (0.4, 0.4, 17.2, 31.0),
                (0.5, 0.0, 15.1, 32.1),
                (19.4, 17.2, 2.2, 34.5),
                (31.4, 32.0, 32.4, 1.5),
            ),
            "dfvr": (
                (1.4, 2.0, 9.4, 31.7),
                (2.0, 1.4, 8.8, 31.7),
                (9.4, 8.8, 1.8, 32.5),
                (31.7, 31.7, 32.5, 3.1),
            ),
            "triplet": (
                (0.8, 3.8, 10.9, 25.3),
                (3.8, 0.2, 10.0, 23.8),
                (10.9, 10.0, 1.7, 24.9),
                (25.3, 23.8, 24.9, 0.9),
            ),
        },
    ),
}
