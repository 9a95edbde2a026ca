"""Verifies decisions, one JSON message on each line of standard input, and prints each live match once.

    mosquitto_sub -h hub.local -R -t crossvein/front-door/decision | python verify_decisions.py front-door.pem

To open a door, use `crossvein door`, which also remembers the ids across restarts.
"""

import json
import sys
from pathlib import Path

import jwt

public_key, used_ids = jwt.Key.load(Path(sys.argv[1]).read_text(), "EdDSA"), set()

for line in sys.stdin.buffer:
    try:
        # This also checks the expiry. Trust only these claims, never the fields beside the signature.
        claims = jwt.decode(json.loads(line)["signature"], public_key)
    except jwt.InvalidTokenError, ValueError, LookupError, TypeError, RecursionError:
        continue
    if (claims["outcome"], claims["origin"]) == ("match", "live") and claims["id"] not in used_ids:
        used_ids.add(claims["id"])
        print(claims["person"], flush=True)
