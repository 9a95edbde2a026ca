"""The API's handlers, one module for each view of the console."""
