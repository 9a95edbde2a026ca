"""Limits and defaults that messages, configuration and the gallery share."""

DEFAULT_FINGER = "unnamed"
MAX_NAME_LENGTH = 128
MAX_GROUPS = 64
PRESENTATION_TIMEOUT_S = 30

MAX_STATE_BYTES = 4 << 10
MAX_DECISION_BYTES = 64 << 10
"""A replayed image's path occurs twice in a decision, and can have 4,096 bytes."""

MAX_CREDENTIAL_NUMBER = (1 << 64) - 1
MAX_RETENTION_DAYS = 36_500
