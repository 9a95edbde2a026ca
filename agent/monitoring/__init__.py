"""Health, metrics and the systemd notification protocol."""
