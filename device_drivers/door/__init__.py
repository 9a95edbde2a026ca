"""Door hardware: lock output, contacts, LED and buzzer feedback, and the OSDP credential reader."""
