"""Hardware abstraction: cameras, lights and door devices."""
