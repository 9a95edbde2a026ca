"""The names of a scanner's MQTT topics."""

from dataclasses import dataclass

HOME_ASSISTANT_STATUS = "homeassistant/status"


@dataclass(frozen=True)
class ScannerTopics:
    """`scanner_id` and the methods' arguments may be MQTT wildcards."""

    scanner_id: str

    def format_topic(self, suffix: str) -> str:
        return f"crossvein/{self.scanner_id}/{suffix}"

    @property
    def availability(self) -> str:
        return self.format_topic("availability")

    @property
    def state(self) -> str:
        return self.format_topic("state")

    @property
    def decision(self) -> str:
        return self.format_topic("decision")

    @property
    def door(self) -> str:
        return self.format_topic("door")

    @property
    def home_assistant_event(self) -> str:
        return self.format_topic("event")

    @property
    def home_assistant_config(self) -> str:
        return f"homeassistant/device/crossvein/{self.scanner_id}/config"

    def format_request(self, verb: str) -> str:
        return self.format_topic(f"request/{verb}")

    def format_response(self, verb: str) -> str:
        return self.format_topic(f"response/{verb}")

    def format_echo(self, token: str) -> str:
        return self.format_topic(f"echo/{token}")


ALL_SCANNERS = ScannerTopics("+")


def parse_scanner_id(topic: str) -> str:
    """Return the scanner id of a topic that matches a filter of `ALL_SCANNERS`."""
    return topic.split("/")[1]
