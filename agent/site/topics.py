"""The names of a site's retained messages, relative to its prefix. A name is also its associated data."""

import itertools

KEY_TOPIC = "key"
LEGACY_RECORDS, RECORDS, MEMBERS = "record", "v2/record", "v2/member"
_DIGITS = "0123456789abcdef"
# The number of topic levels by which each tree's records are sharded.
MAX_DEPTHS = {MEMBERS: 0, RECORDS: 3, LEGACY_RECORDS: 1}


def format_record_name(epoch: int, tag: str) -> str:
    return f"{RECORDS}/{'/'.join(tag[:3])}/{epoch}-{tag[3:]}"


def format_legacy_name(epoch: int, tag: str) -> str:
    return f"{LEGACY_RECORDS}/{tag[:2]}/{epoch}-{tag[2:]}"


def format_member_name(epoch: int, tag: str) -> str:
    return f"{MEMBERS}/{epoch}-{tag}"


def get_payload_name(record_name: str) -> str:
    """Return the name of the capture or audit segment that a record announces."""
    return record_name.replace("record/", "payload/" if record_name.startswith(RECORDS) else "capture/", 1)


def is_record_name(name: str) -> bool:
    return name.startswith(tuple(f"{tree}/" for tree in MAX_DEPTHS))


def parse_epoch(name: str) -> int | None:
    epoch = name.rpartition("/")[2].partition("-")[0]
    return int(epoch) if epoch.isdecimal() and len(epoch) < 10 else None


def list_shard_filters(tree: str, depth: int) -> list[str]:
    """Return topic filters that partition `tree` into its shards of `depth` levels."""
    levels = list(map("".join, itertools.product(_DIGITS, repeat=2))) if tree == LEGACY_RECORDS else _DIGITS
    return ["/".join((tree, *shard, "#")) for shard in itertools.product(levels, repeat=depth)]
