"""Signed requests over MQTT. docs/requests.md describes them."""
