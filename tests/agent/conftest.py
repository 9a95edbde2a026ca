from tests.support.site import cli, memory_site, site

__all__ = ["cli", "memory_site", "site"]
