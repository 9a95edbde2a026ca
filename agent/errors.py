"""Failures of the agent's storage and network. As subclasses of `InputError`, they give exit status 2."""

from crossvein.errors import InputError


class StorageError(InputError):
    """A file or database cannot be read or written."""


class DecryptionError(StorageError):
    """A ciphertext is corrupt, or the key is wrong."""


class BrokerError(InputError):
    """The broker is unreachable, or denies a login or topic."""
