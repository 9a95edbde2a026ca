"""Recognition, access policy and decisions."""
